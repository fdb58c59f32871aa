# make lint checks all code; make lint ONLY="src/io tests/io" checks those trees.

ONLY ?= $(wildcard src tests examples mk .ci)
CODE = $(shell find $(ONLY) -name '*.cc' -o -name '*.h' -o -name '*.c')
SCRIPTS = $(shell grep -rlE '^(\#!.*sh$$|\# shellcheck shell=)' $(ONLY))
TIDY_TARGETS := $(addprefix tidy/,$(call folders_under,$(ONLY)))

.PHONY: lint-checks format format-check layer-check script-check $(TIDY_TARGETS)
lint-checks: format-check layer-check script-check $(TIDY_TARGETS)

layer-check:
	@mk/check-layers

script-check:
	@echo $(SCRIPTS) | xargs -r shellcheck --external-sources

format: setup
	@echo $(CODE) | xargs -r clang-format-19 -i

format-check:
	@echo $(CODE) | xargs -r clang-format-19 --dry-run --Werror

$(TIDY_TARGETS): tidy/%: build/units/%/unit.cc
	@printf '  TIDY  %s/\n' $*; \
	  clang-tidy-19 --quiet --config-file=.clang-tidy $< -- $(LANGUAGE) -fno-caret-diagnostics
