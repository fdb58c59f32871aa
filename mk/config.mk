# Build variants, flags, and how a source file becomes an object.

VERSION := 0.2.0
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

# release builds into build/; debug, asan and tsan into build/<variant>/.
BUILD ?= release
OUT := build$(if $(filter-out release,$(BUILD)),/$(BUILD))
OBJ := $(OUT)/obj

FLAGS_release := -O2 -g1 -DNDEBUG
FLAGS_debug := -O0 -g1 -D_GLIBCXX_ASSERTIONS
FLAGS_asan := -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
FLAGS_tsan := -O0 -g1 -fsanitize=thread
FLAGS_fuzz := -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
VARIANT_FLAGS := $(FLAGS_$(BUILD))
ifeq ($(VARIANT_FLAGS),)
$(error BUILD=$(BUILD) is unknown; use release, debug, asan or tsan)
endif

# Clang builds the unoptimised variants in half the time. CXX=g++ works too.
ifeq ($(origin CXX)$(filter release,$(BUILD)),default)
CXX := $(or $(notdir $(shell command -v clang++-19)),$(CXX))
endif
IS_CLANG := $(findstring clang,$(CXX))

ifeq ($(filter -j%,$(MAKEFLAGS))$(filter-out 0,$(MAKELEVEL)),)
JOBS ?= $(shell nproc)
MAKEFLAGS += -j$(JOBS)
endif
MAKEFLAGS += --no-print-directory

# Checkouts in different folders share their objects, since no object names its checkout.
LAUNCHER ?= $(shell command -v ccache)
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime
export CCACHE_PCH_EXTSUM := true
RELOCATABLE := -fdebug-prefix-map="$(CURDIR)"=.

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion \
  -Wno-missing-field-initializers -Werror
# clang blames us for what libstdc++ 12's stable_sort uses inside.
WARNINGS += $(if $(IS_CLANG),-Wno-deprecated-declarations)
INCLUDES := -iquote src -iquote . -Isrc/rdma/include
LANGUAGE := -std=c++20 -pthread $(INCLUDES) -DPROJECT_VERSION='"$(VERSION)"'
# g++ announces its sanitizers with these macros, and clang 19 does not.
SANITIZER_asan := -D__SANITIZE_ADDRESS__
SANITIZER_fuzz := -D__SANITIZE_ADDRESS__
SANITIZER_tsan := -D__SANITIZE_THREAD__
# FILE_FLAGS is for rules that give some objects flags of their own.
COMPILE_FLAGS = $(LANGUAGE) $(WARNINGS) $(VARIANT_FLAGS) $(if $(IS_CLANG),$(SANITIZER_$(BUILD))) \
  $(RELOCATABLE) $(FILE_FLAGS) $(CPPFLAGS) $(CXXFLAGS)
COMPILE = $(call timed,compile) $(LAUNCHER) $(CXX) $(COMPILE_FLAGS) -MMD -MP
# lld is several times quicker. What is installed is left to the system's own linker.
QUICK_LINKER := $(if $(shell command -v ld.lld),-fuse-ld=lld)
LINK = $(call timed,link) $(CXX) -pthread $(VARIANT_FLAGS) \
  $(if $(filter build/bin/% build/lib/%,$@),,$(QUICK_LINKER)) $(LDFLAGS)

# $(call timed,KIND) COMMAND: adds the job's time to the file TIMES, where a goal has named one.
RESULTS := build/results
timed = $(if $(TIMES),mk/timed $(TIMES) $1 $@)

# V=1 shows whole commands.
say = $(if $(V),,@printf '  %-5s %s\n' '$1' '$2';) mkdir -p $(@D);

# Parsing headers takes most of the compiler's time, so a build from nothing is several times
# quicker with many files in one unit. A unit is a folder, or one of these trees without those
# before it. File-local names must therefore be unique within a namespace.
# UNITY=0 compiles file by file, which is quicker after a small edit.
UNITY ?= 1
UNIT_TREES := src/rdma/pool src/rpc/rdma src/rpc/gss src/rpc src/nfs/local src/nfs/v3 src/nfs/v4 src/nfs/proxy src/nfs \
  src/server/main src/server/cli src/server/report src/server/conf src/server/top src/server

sources = $(sort $(wildcard $(addsuffix /*.cc,$1)))
folders_of = $(sort $(patsubst %/,%,$(dir $1)))
folders_under = $(call folders_of,$(shell find $1 -name '*.cc' 2>/dev/null))
# $(call unit_of,FOLDER,TREES), $(call units_of,FOLDERS,TREES) and $(call sources_in,UNIT,TREES).
unit_of = $(firstword $(foreach tree,$2,$(if $(filter $(tree) $(tree)/%,$1),$(tree))) $1)
units_of = $(sort $(foreach folder,$1,$(call unit_of,$(folder),$2)))
sources_in = $(foreach folder,$(call folders_under,$1),\
  $(if $(filter $1,$(call unit_of,$(folder),$2)),$(call sources,$(folder))))

# $(call objects,FOLDERS): the objects that hold the .cc files directly in each folder.
ifeq ($(UNITY),1)
objects = $(patsubst %,$(OBJ)/%/unit.o,$(call units_of,$(call folders_of,$(call sources,$1)),$(UNIT_TREES)))
else
objects = $(patsubst %.cc,$(OBJ)/%.o,$(call sources,$1))
endif

HASH := \#
# $(call write_unit,SOURCES): leaves the file alone if the list is the same.
write_unit = mkdir -p $(@D); printf '$(HASH)include "%s"\n' $1 >$@.$$$$; \
  if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi

.PHONY: FORCE
.PRECIOUS: build/units/%/unit.cc
build/units/%/unit.cc: FORCE
	@$(call write_unit,$(call sources_in,$*,$(UNIT_TREES)))

# g++ takes an included .cc for a header, and would object to its file-local types.
$(OBJ)/%/unit.o: build/units/%/unit.cc
	$(call say,CXX,$*/) $(COMPILE) $(if $(IS_CLANG),,-Wno-subobject-linkage) -c $< -o $@

$(OBJ)/%.o: %.cc
	$(call say,CXX,$<) $(COMPILE) -c $< -o $@
