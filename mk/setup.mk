# Installing what is missing. SETUP=no leaves the machine's packages alone.

ALL_PACKAGES := $(filter-out mk/packages/guest.txt,$(wildcard mk/packages/*.txt))
install_packages = $(if $(filter no,$(SETUP)),,@mk/install-packages $1)

.PHONY: setup setup-build setup-lab
setup:
	$(call install_packages,$(ALL_PACKAGES))

setup-build:
	$(call install_packages,mk/packages/build.txt)

setup-lab:
	$(call install_packages,mk/packages/build.txt mk/packages/lab.txt)
