# Installing the manual's pages, as they are laid out here so that their links work.

DOCUMENTS := README.md CONTRIBUTING.md $(sort $(shell find docs -type f 2>/dev/null))
INSTALLED_DOCUMENTS = $(DESTDIR)$(PREFIX)/share/doc/nfs-rdma-proxy

.PHONY: install-documents uninstall-documents
install: install-documents
uninstall: uninstall-documents

install-documents:
	@echo "install $(INSTALLED_DOCUMENTS)/docs"
	@set -e; $(foreach folder,$(sort $(dir $(DOCUMENTS))),install -D -m 644 -t "$(INSTALLED_DOCUMENTS)/$(folder)" \
	  $(foreach file,$(DOCUMENTS),$(if $(filter $(folder),$(dir $(file))),$(file)));)

uninstall-documents:
	rm -rf $(foreach name,$(filter-out docs/%,$(DOCUMENTS)) docs,"$(INSTALLED_DOCUMENTS)/$(name)")
