# make lint checks all code; make lint ONLY="src/io tests/io" checks those trees.

ONLY ?= $(wildcard src tests examples mk .ci debian/*.prerm)
CODE = $(shell find $(ONLY) -name '*.cc' -o -name '*.h' -o -name '*.c')
SCRIPTS = $(shell grep -rlE '^(\#!.*sh$$|\# shellcheck shell=)' $(ONLY))

# clang-tidy spends seconds on the system's headers in every unit, so its units are larger still.
# tests/nfs/v3 has an operator new of its own.
TIDY_TREES := src/rdma/package src/rdma src/rpc src/nfs src/server/cli src/server/report src/server/top src/server \
  tests/rpc tests/nfs/v3 tests/nfs tests/server
TIDY_TARGETS := $(addprefix tidy/,$(call units_of,$(call folders_under,$(ONLY)),$(TIDY_TREES)))
# In a unit, one file's includes serve the next. So each of the product's is compiled alone too: all of
# them by make test-all, and here those that have changed since the last commit but one.
ALONE_TARGETS := $(addprefix alone/,$(filter src/%,$(call sources,$(call folders_under,$(ONLY)))))
CHANGED = $(shell git diff --name-only HEAD~ 2>/dev/null && git ls-files --others --exclude-standard || echo $(CODE))

.PHONY: lint-checks alone-checks format format-check layer-check script-check $(TIDY_TARGETS) $(ALONE_TARGETS)
lint-checks: format-check layer-check script-check $(TIDY_TARGETS)
alone-checks: $(ALONE_TARGETS)

layer-check:
	@mk/check-layers

script-check:
	@echo $(SCRIPTS) | $(call timed,lint) xargs -r shellcheck --external-sources

format: setup
	@echo $(CODE) | xargs -r clang-format-19 -i

format-check:
	@echo $(CODE) | $(call timed,lint) xargs -r clang-format-19 --dry-run --Werror

ifneq ($(filter lint-checks alone-checks tidy/% alone/%,$(MAKECMDGOALS)),)
export SYSTEM_SUM := $(shell find -H /usr/include $$(command -v clang++-19 clang-tidy-22) -type f \
  -printf '%p %s %T@\n' | sort | sha256sum)
lint-checks: $(filter $(addprefix alone/,$(CHANGED:.h=.cc)),$(ALONE_TARGETS))
endif

.PRECIOUS: build/units/%/tidy.cc
build/units/%/tidy.cc: FORCE
	@$(call write_unit,$(call sources_in,$*,$(TIDY_TREES)))

lint_flags = $(LANGUAGE) $(if $(findstring src/rdma/package,$@),$(POOL_LAYOUT_FLAGS))

$(TIDY_TARGETS): tidy/%: build/units/%/tidy.cc
	@$(call timed,tidy) mk/lint-once tidy $< $(lint_flags)

$(ALONE_TARGETS): alone/%:
	@$(call timed,alone) mk/lint-once alone $* $(lint_flags)

# For editors: how each file is compiled alone.
.PHONY: compile_commands.json
compile_commands.json: setup
	@find src tests examples -name '*.cc' | sort | jq --raw-input --null-input --arg folder "$(CURDIR)" --args \
	  '[inputs | {directory: $$folder, file: ., arguments: ($$ARGS.positional + ["-c", .])}]' \
	  -- $(CXX) $(LANGUAGE) $(WARNINGS) $(VARIANT_FLAGS) >$@
