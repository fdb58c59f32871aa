# Build variants, flags, and how a source file becomes an object.

VERSION := 0.1.0
PREFIX ?= /usr/local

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
UNOPTIMISED := $(filter debug asan tsan,$(BUILD))
ifeq ($(origin CXX),default)
CXX := $(or $(if $(UNOPTIMISED),$(notdir $(shell command -v clang++-19))),$(CXX))
endif

ifeq ($(filter -j%,$(MAKEFLAGS))$(filter-out 0,$(MAKELEVEL)),)
JOBS ?= $(shell nproc)
MAKEFLAGS += -j$(JOBS)
endif
MAKEFLAGS += --no-print-directory

LAUNCHER ?= $(shell command -v ccache)
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion \
  -Wno-missing-field-initializers -Werror
# clang blames us for what libstdc++ 12's stable_sort uses inside.
WARNINGS += $(if $(findstring clang,$(CXX)),-Wno-deprecated-declarations)
INCLUDES := -iquote src -iquote . -Isrc/rdma/include
LANGUAGE := -std=c++20 -pthread $(INCLUDES) -DPROJECT_VERSION='"$(VERSION)"'
# FILE_FLAGS is for rules that give some objects flags of their own.
COMPILE = $(LAUNCHER) $(CXX) $(LANGUAGE) $(WARNINGS) $(VARIANT_FLAGS) $(FILE_FLAGS) \
  $(CPPFLAGS) $(CXXFLAGS) -MMD -MP
LINK = $(CXX) -pthread $(VARIANT_FLAGS) $(LDFLAGS)

# V=1 shows whole commands.
say = $(if $(V),,@printf '  %-5s %s\n' '$1' '$2';) mkdir -p $(@D);

# Parsing headers takes most of the compiler's time, so a build from nothing is several times
# quicker with each folder as one unit. Names must therefore be unique within a folder.
# UNITY=0 compiles file by file, which is quicker after a small edit.
UNITY ?= 1

# $(call objects,FOLDERS): the objects for the .cc files directly in each folder.
sources = $(sort $(wildcard $(addsuffix /*.cc,$1)))
folders_of = $(sort $(patsubst %/,%,$(dir $1)))
folders_under = $(call folders_of,$(shell find $1 -name '*.cc' 2>/dev/null))
ifeq ($(UNITY),1)
objects = $(patsubst %,$(OBJ)/%/unit.o,$(call folders_of,$(call sources,$1)))
else
objects = $(patsubst %.cc,$(OBJ)/%.o,$(call sources,$1))
endif

.PHONY: FORCE
.PRECIOUS: build/units/%/unit.cc
build/units/%/unit.cc: FORCE
	@mkdir -p $(@D); printf '#include "%s"\n' $(call sources,$*) >$@.$$$$; \
	  if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi

ifneq ($(and $(UNOPTIMISED),$(findstring clang,$(CXX))),)
PRECOMPILED := $(OBJ)/product.pch $(OBJ)/tests.pch
$(OBJ)/%.pch: mk/precompiled.h
	$(call say,PCH,$@) $(LAUNCHER) $(CXX) $(LANGUAGE) $(VARIANT_FLAGS) -Xclang -fno-pch-timestamp \
	  -fpch-instantiate-templates $(if $(filter tests,$*),-DWITH_GTEST) -x c++-header -c $< -o $@
# These folders have flags of their own, which a precompiled header would have to share.
OWN_FLAGS := src/rdma/% tests/lab/programs/% tests/lab/count-allocations
precompiled_for = $(if $(filter-out $(OWN_FLAGS),$1),\
  -Xclang -include-pch -Xclang $(OBJ)/$(if $(filter tests/%,$1),tests,product).pch)
.SECONDARY: $(PRECOMPILED)
endif

# g++ takes an included .cc for a header, and would object to its file-local types.
$(OBJ)/%/unit.o: build/units/%/unit.cc $(PRECOMPILED)
	$(call say,CXX,$*/) $(COMPILE) $(call precompiled_for,$*) \
	  $(if $(findstring clang,$(CXX)),,-Wno-subobject-linkage) -c $< -o $@

$(OBJ)/%.o: %.cc
	$(call say,CXX,$<) $(COMPILE) -c $< -o $@
