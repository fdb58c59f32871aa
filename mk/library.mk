# librdmapool, static and shared; its jemalloc add-on; the examples; and their installation.

# Raise this when programs built against the last release would break.
POOL_ABI := 0

POOL_STATIC := $(OUT)/lib/librdmapool.a
POOL_SHARED := $(OUT)/lib/librdmapool.so
POOL_JEMALLOC := $(OUT)/lib/librdmapool-jemalloc.so
POOL_OBJECTS := $(call objects,$(call folders_under,$(addprefix src/rdma/,verbs pool registration_cache c)))
POOL_JEMALLOC_OBJECTS := $(call objects,src/rdma/jemalloc)
POOL_LIBS := -libverbs
POOL_PACKAGE := src/rdma/package

$(OBJ)/src/rdma/%.o: FILE_FLAGS += -fPIC -fno-semantic-interposition

$(POOL_STATIC): $(POOL_OBJECTS)
	$(call say,AR,$@) rm -f $@; $(AR) rcs $@ $^

POOL_LAYOUT_FLAGS := -fno-access-control -Wno-invalid-offsetof -fno-lto
$(OBJ)/layout.s: $(POOL_PACKAGE)/layout.cc
	$(call say,CXX,$<) $(COMPILE) $(POOL_LAYOUT_FLAGS) -S $< -o $@

POOL_EXPORTS := $(OBJ)/exports.map
$(POOL_EXPORTS): $(OBJ)/layout.s mk/version-script $(POOL_PACKAGE)/exports.map $(POOL_PACKAGE)/released_layout.txt
	@mk/version-script $< >$@

# Never unloaded, because threads run the library's code as they exit.
link_shared = $(LINK) -shared -Wl,-z,nodelete,-Bsymbolic-functions \
  -Wl,-soname,$(@F:.$(VERSION)=.$(POOL_ABI)) -Wl,--version-script=$(POOL_EXPORTS) -o $@
# $(call name_shared,LIBRARY.so): the two links to its file.
name_shared = ln -sf $(notdir $1).$(VERSION) "$1.$(POOL_ABI)" && ln -sf $(notdir $1).$(POOL_ABI) "$1"

$(POOL_SHARED).$(VERSION): $(POOL_OBJECTS) $(POOL_EXPORTS)
	$(call say,LINK,$@) $(link_shared) $(POOL_OBJECTS) $(POOL_LIBS)

$(POOL_JEMALLOC).$(VERSION): $(POOL_JEMALLOC_OBJECTS) $(POOL_SHARED)
	$(call say,LINK,$@) $(link_shared) $^ -ljemalloc -Wl,-rpath,'$$ORIGIN'

$(POOL_SHARED) $(POOL_JEMALLOC): %: %.$(VERSION)
	@$(call name_shared,$@)

POOL_EXAMPLES := $(patsubst examples/%.cc,$(OUT)/examples/%,$(wildcard examples/*.cc))

$(POOL_EXAMPLES): $(OUT)/examples/%: $(OBJ)/examples/%.o $(POOL_STATIC)
	$(call say,LINK,$@) $(LINK) $^ $(POOL_LIBS) -o $@

.PHONY: examples install-library uninstall-library
examples: $(POOL_EXAMPLES)

POOL_LIBDIR = $(DESTDIR)$(LIBDIR)
POOL_INCLUDEDIR = $(DESTDIR)$(PREFIX)/include/rdmapool
# The add-on is installed where jemalloc's header is.
POOL_ADDON = $(shell $(CXX) $(CPPFLAGS) -E -include jemalloc/jemalloc.h -xc++ /dev/null \
  >/dev/null 2>&1 && echo $(POOL_JEMALLOC))

install_shared = install -m 644 $1.$(VERSION) "$(POOL_LIBDIR)" && cd "$(POOL_LIBDIR)" && \
  $(call name_shared,$(notdir $1))
# $(call path_between,FROM,TO). With relative paths, the installed tree can be moved.
path_between = $(shell realpath --canonicalize-missing --no-symlinks --relative-to="$1/" "$2/")
# $(call install_template,NAME,FOLDER_UNDER_LIB)
install_template = sed -e 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|; s|@ABI@|$(POOL_ABI)|' \
  -e 's|@PREFIX_TO_LIBDIR@|$(call path_between,$(PREFIX),$(LIBDIR))|' \
  -e 's|@LIBDIR_TO_PREFIX@|$(call path_between,$(LIBDIR),$(PREFIX))|' \
  $(POOL_PACKAGE)/$1.in | install -D -m 644 /dev/stdin "$(POOL_LIBDIR)/$2/$1"

install-library: $(POOL_STATIC) $(POOL_SHARED)
	install -D -m 644 -t "$(POOL_INCLUDEDIR)" src/rdma/include/rdmapool/*.h
	install -D -m 644 -t "$(POOL_INCLUDEDIR)/detail" src/rdma/include/rdmapool/detail/*.h
	install -D -m 644 -t "$(POOL_LIBDIR)" $(POOL_STATIC)
	@$(call install_shared,$(POOL_SHARED))
	@$(call install_template,rdmapool.pc,pkgconfig)
	@$(call install_template,rdmapoolConfig.cmake,cmake/rdmapool)
	@$(call install_template,rdmapoolConfigVersion.cmake,cmake/rdmapool)
	@$(if $(POOL_ADDON),$(MAKE) install-library-jemalloc,\
	  echo "The jemalloc strategy is left out; to have it, install libjemalloc-dev first.")
	@if [ -z "$(DESTDIR)" ] && [ -w /etc/ld.so.cache ]; then ldconfig || true; fi

.PHONY: install-library-jemalloc
install-library-jemalloc: $(POOL_JEMALLOC)
	@$(call install_shared,$(POOL_JEMALLOC))
	@$(call install_template,rdmapool-jemalloc.pc,pkgconfig)

uninstall-library:
	rm -rf "$(POOL_INCLUDEDIR)" "$(POOL_LIBDIR)/cmake/rdmapool"
	rm -f "$(POOL_LIBDIR)"/librdmapool.* "$(POOL_LIBDIR)"/librdmapool-jemalloc.* \
	  "$(POOL_LIBDIR)/pkgconfig/rdmapool.pc" "$(POOL_LIBDIR)/pkgconfig/rdmapool-jemalloc.pc"
