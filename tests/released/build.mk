# The release's packages, made by its own rules from the repository's history, and programs
# that are built against them. The lab's `upgrade` scenario installs today's packages over these.

RELEASED_COMMIT := 59f7a18
RELEASED_PACKAGES := $(OUT)/released-packages
RELEASED_ROOT := $(RELEASED_PACKAGES)/source/build/deb/root/usr

$(RELEASED_PACKAGES)/SHA256SUMS:
	@git cat-file -e $(RELEASED_COMMIT) || \
	  { echo "the release's packages need commit $(RELEASED_COMMIT); use a clone with its history"; false; }
	$(call say,DEB,$(@D)/) rm -rf $(@D)/*; git archive --prefix=source/ $(RELEASED_COMMIT) | tar -x -C $(@D)
	@$(MAKE) -s -C $(@D)/source deb SETUP=no BUILD=release TIMES= >/dev/null
	@cp $(@D)/source/build/deb/*.deb $(@D)/source/build/deb/SHA256SUMS $(@D)

link_with_release = -I$(RELEASED_ROOT)/include -L$(RELEASED_ROOT)/lib -lrdmapool -o $@

$(RELEASED_PACKAGES)/from-c: tests/rdma/install/user.c $(RELEASED_PACKAGES)/SHA256SUMS
	$(call say,CC,$@) cc $< $(link_with_release)

$(RELEASED_PACKAGES)/from-c++: tests/rdma/install/user.cc $(RELEASED_PACKAGES)/SHA256SUMS
	$(call say,CXX,$@) c++ -std=c++20 $< $(link_with_release)

$(RELEASED_PACKAGES)/with-jemalloc: tests/rdma/install/user.c $(RELEASED_PACKAGES)/SHA256SUMS
	$(call say,CC,$@) cc $< -Wl,--no-as-needed -lrdmapool-jemalloc $(link_with_release)
