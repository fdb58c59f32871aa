# The man pages, which are made from the manual's reference pages.

MAN_PAGES := nfs-rdma-proxy.8 nfs-rdma-proxy.conf.5
MAN_SOURCE.8 := docs/reference/commands.md
MAN_SUMMARY.8 := NFS server and proxy over RDMA and TCP
MAN_SOURCE.5 := docs/reference/configuration.md
MAN_SUMMARY.5 := settings of the NFS server over RDMA

installed_man_page = $(DESTDIR)$(PREFIX)/share/man/man$(subst .,,$(suffix $1))/$1
MAN_INSTALLS := $(MAN_PAGES:%=install-man/%)

.PHONY: install-man-pages uninstall-man-pages $(MAN_INSTALLS)
install: install-man-pages
uninstall: uninstall-man-pages
install-man-pages: $(MAN_INSTALLS)

# A page names PREFIX, so it is made anew for each installation.
$(MAN_INSTALLS): install-man/%: setup-build
	@echo "install $(call installed_man_page,$*)"
	@set -e; page=$$(mk/man-page $(MAN_SOURCE$(suffix $*)) $* '$(MAN_SUMMARY$(suffix $*))' $(VERSION) '$(PREFIX)'); \
	  printf '%s\n' "$$page" | install -D -m 644 /dev/stdin "$(call installed_man_page,$*)"

uninstall-man-pages:
	rm -f $(foreach page,$(MAN_PAGES),"$(call installed_man_page,$(page))")
