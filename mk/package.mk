# The systemd unit and Debian packages.

SERVICE_FILES := lib/systemd/system/nfs-rdma-proxy.service

.PHONY: install-service uninstall-service deb test-clone
install: install-service
uninstall: uninstall-service

install-service: all
	@set -e; for file in $(SERVICE_FILES); do \
	  echo "install $(DESTDIR)$(PREFIX)/$$file"; \
	  sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|' packaging/$${file##*/}.in | \
	    install -D -m 644 /dev/stdin "$(DESTDIR)$(PREFIX)/$$file"; \
	done

uninstall-service:
	rm -f $(foreach file,$(SERVICE_FILES),"$(DESTDIR)$(PREFIX)/$(file)")

DEBS := $(OUT)/deb/SHA256SUMS

deb:
	$(call install_packages,mk/packages/build.txt mk/packages/deb.txt)
	@$(MAKE) $(DEBS)
	@ls $(dir $(DEBS))*.deb

# The packages are cut from what make install gives, so the two cannot differ.
$(DEBS): $(SERVER) $(POOL_STATIC) $(POOL_SHARED) $(POOL_JEMALLOC) mk/package.mk \
  $(wildcard packaging/* conf/* $(POOL_PACKAGE)/*)
	$(call say,DEB,$(@D)/) rm -rf $(@D)/*
	@$(MAKE) -s install SETUP=no DESTDIR=$(@D)/root PREFIX=/usr >/dev/null
	@packaging/make-debs $(@D)/root $(@D) $(VERSION) $(POOL_ABI)

result/script/server/packages_test.sh: $(DEBS)

# Builds the last commit in a fresh clone, and has what it installs serve a mount in the lab.
test-clone: setup
	@set -e; clone=$$(mktemp -d); trap 'rm -rf "$$clone"' EXIT; git clone -q . "$$clone"; \
	  cd "$$clone"; tests/lab/run operating 'installed-*'
