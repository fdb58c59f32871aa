# Entry points. The rules are in mk/. Each entry point installs missing packages, and then starts a
# second make, so that nothing is compiled or looked for before they are there.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:

include mk/config.mk
include mk/library.mk
include mk/products.mk
include mk/setup.mk
include mk/tests.mk
include mk/lint.mk
include mk/package.mk
include mk/manual.mk
include mk/cluster.mk
include mk/documents.mk
include mk/deb.mk

.PHONY: all products demo soak run test test-all bench lint install uninstall clean

all: setup-build
	@$(MAKE) products

products: $(SERVER) $(POOL_STATIC) $(POOL_SHARED) $(POOL_ADDON)
	@:

demo: setup-lab
	@$(MAKE) $(SERVER)
	@BUILD=$(BUILD) tests/lab/run --no-build demo

soak: setup-lab
	@BUILD=$(BUILD) tests/lab/run crowds
	@BUILD=$(BUILD) tests/lab/run soak

run: setup-build
	@$(MAKE) $(SERVER)
	@mk/serve-scratch $(SERVER) build/scratch

# $(call run_tests,GOALS): one goal after another, and then the report.
run_tests = rm -f $(RESULTS)/total $(addprefix $(RESULTS)/*.,counts skips log json) $(RESULTS)/test.times; \
  status=0; for goal in $1; do $(MAKE) -k TIMES=$(RESULTS)/test.times $$goal || status=1; done; \
  mk/timed --summary $(RESULTS)/test.times; tests/results total $(RESULTS) $$status

test: setup
	+@$(call run_tests,all-results)

test-all: export LAB_MATRIX := whole
test-all: setup
	+@$(call run_tests,alone-checks all-results results-long)

# One at a time, so that no benchmark shares the machine with another, or with a compiler.
bench: setup
	@set -e; $(foreach name,$(BENCHMARKS),$(MAKE) bench-$(name);)

lint: setup
	@rm -f $(RESULTS)/lint.times; $(MAKE) -k TIMES=$(RESULTS)/lint.times lint-checks; status=$$?; \
	  mk/timed --summary $(RESULTS)/lint.times; exit $$status

INSTALLED_SERVER := $(DESTDIR)$(PREFIX)/bin/nfs-rdma-proxy
INSTALLED_EXAMPLES := $(DESTDIR)$(PREFIX)/share/doc/nfs-rdma-proxy/examples

install: all
	@$(MAKE) install-library
	install -D -m 755 $(SERVER) "$(INSTALLED_SERVER)"
	install -D -m 644 -t "$(INSTALLED_EXAMPLES)" $(wildcard conf/*.*)

uninstall: uninstall-library
	rm -f "$(INSTALLED_SERVER)" $(patsubst conf/%,"$(INSTALLED_EXAMPLES)/%",$(wildcard conf/*.*))
	[ ! -d "$(INSTALLED_EXAMPLES)" ] || \
	  rmdir --ignore-fail-on-non-empty "$(INSTALLED_EXAMPLES)" "$(dir $(INSTALLED_EXAMPLES))"

clean:
	rm -rf build

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)
