# The systemd unit, and a trial of what is installed.

SERVICE_FILES := lib/systemd/system/nfs-rdma-proxy.service

.PHONY: install-service uninstall-service test-clone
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

# Builds the last commit in a fresh clone, and has what it installs serve a mount in the lab.
test-clone: setup
	@set -e; clone=$$(mktemp -d); trap 'rm -rf "$$clone"' EXIT; git clone -q . "$$clone"; \
	  cd "$$clone"; tests/lab/run operating 'installed-*'
