# make fuzz runs each target for FUZZ_SECONDS, one for each core at a time.

$(call test_program,tests/fuzz): $(LAYERS_server)

FUZZ_TARGETS ?= transport-header records arguments compound upstream-reply gss conf
FUZZ_SECONDS ?= 600
FUZZER := $(OUT)/fuzzer

.PHONY: fuzz fuzz-targets
fuzz:
	$(call install_packages,mk/packages/build.txt tests/fuzz/packages.txt)
	@$(MAKE) -k BUILD=fuzz CXX=clang++-19 fuzz-targets

fuzz-targets: $(addprefix fuzzed/,$(FUZZ_TARGETS))

$(FUZZER): $(call objects,tests/fuzz/driver) $(OBJ)/tests/fuzz/targets.o \
  $(OBJ)/tests/fuzz/compound.o $(OBJ)/tests/fuzz/gss.o $(LAYERS_server)
	$(call say,LINK,$@) $(LINK) -fsanitize=fuzzer $^ $(SERVER_LIBS) -o $@

fuzzed/%: $(FUZZER)
	@mkdir -p $(OUT)/corpus/$*; echo "  FUZZ  $* (log: $(OUT)/$*.log)"
	@FUZZ_TARGET=$* FUZZ_CORPUS=$(OUT)/corpus/$* $(FUZZER) -max_total_time=$(FUZZ_SECONDS) \
	  -max_len=65536 -timeout=30 -artifact_prefix=$(OUT)/$*- $(OUT)/corpus/$* 2>$(OUT)/$*.log; \
	  status=$$?; tail -n $$((status ? 40 : 1)) $(OUT)/$*.log; exit $$status
