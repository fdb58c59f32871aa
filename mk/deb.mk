# Debian packages of the products that are already built. debian/ has the recipe.

DEBS := $(OUT)/deb/SHA256SUMS
DEB_RECIPE := $(addprefix debian/,changelog control rules source) $(wildcard debian/*.install debian/*.prerm)
# debhelper works in a copy of debian/, so that it writes nothing outside the build folder.
DEB_WORK := $(OUT)/deb/work

.PHONY: deb
deb:
	$(call install_packages,mk/packages/build.txt mk/packages/deb.txt)
	@$(MAKE) $(DEBS)
	@ls $(dir $(DEBS))*.deb

# The packages are cut from what make install gives, so the two cannot differ. debhelper insists on
# root unless it gets DEB_RULES_REQUIRES_ROOT, which dpkg-buildpackage would set.
$(DEBS): $(SERVER) $(POOL_STATIC) $(POOL_SHARED) $(POOL_JEMALLOC) $(DEB_RECIPE) $(DOCUMENTS) \
  $(wildcard mk/* packaging/* conf/* $(POOL_PACKAGE)/*)
	$(call say,DEB,$(@D)/) rm -rf $(@D)/*; mkdir -p $(DEB_WORK)/debian; cp -r $(DEB_RECIPE) $(DEB_WORK)/debian
	@cd $(DEB_WORK) && MAKEFLAGS= PROJECT_ARGUMENTS='-C "$(CURDIR)" BUILD=$(BUILD)' \
	  DEB_RULES_REQUIRES_ROOT=no DEB_BUILD_OPTIONS=noautodbgsym DPKG_DEB_COMPRESSOR_LEVEL=1 \
	  $(if $(TIMES),"$(CURDIR)"/mk/timed "$(abspath $(TIMES))" package $@) \
	  debian/rules binary >log 2>&1 || { tail -n 30 log; false; }
	@cd $(@D) && sha256sum ./*.deb >$(@F)

result/script/packaging/packages_test.sh: $(DEBS)
