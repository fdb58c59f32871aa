# make lint checks all code; make lint ONLY="src/io tests/io" checks those trees.

ONLY ?= $(wildcard src tests examples)
CODE = $(shell find $(ONLY) -name '*.cc' -o -name '*.h' -o -name '*.c')
TIDY_TARGETS := $(addprefix tidy/,$(call folders_under,$(ONLY)))

.PHONY: lint format format-check $(TIDY_TARGETS)
lint: format-check $(TIDY_TARGETS)

format:
	@clang-format-19 -i $(CODE)

format-check:
	@clang-format-19 --dry-run --Werror $(CODE)

$(TIDY_TARGETS): tidy/%: build/units/%/unit.cc
	@printf '  TIDY  %s/\n' $*; \
	  clang-tidy-19 --quiet --config-file=.clang-tidy $< -- $(LANGUAGE) -fno-caret-diagnostics
