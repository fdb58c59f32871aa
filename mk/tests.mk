# Test programs: one for each folder under tests/ that has a *_test.cc.
# tests/rpc/tcp/ becomes $(OUT)/tests/rpc-tcp, and links the rpc layer and those below it.
# A folder's build.mk may add prerequisites to its program, or TEST_LIBS, and may add
# the folder to TSAN_FOLDERS.

TEST_FOLDERS := $(call folders_of,$(shell find tests -name '*_test.cc'))
test_program = $(OUT)/tests/$(subst /,-,$(1:tests/%=%))
test_layers = $(LAYERS_$(word 2,$(subst /, ,$1)))
LAYERS_lab := $(LAYERS_rdma)

# Optimising test bodies costs more time than it saves.
$(OBJ)/tests/%.o: FILE_FLAGS += $(if $(findstring /bench/,$@),,-O0)

# The compilers find the precompiled form of an included header by its suffix. Its bytes differ from
# run to run, so ccache is given a sum of its text in their place.
TEST_HEADER := $(OBJ)/precompiled.h
TEST_PCH := $(TEST_HEADER).$(if $(IS_CLANG),pch,gch)
$(TEST_PCH): private FILE_FLAGS := -O0 -x c++-header
$(TEST_PCH): tests/precompiled.h mk/config.mk
	$(call say,PCH,$@) cp $< $(TEST_HEADER); \
	  $(CXX) $(COMPILE_FLAGS) -E -dD -P $< | sha256sum >$@.sum
	@$(call timed,compile) $(CXX) $(COMPILE_FLAGS) -MD -MP \
	  $(if $(IS_CLANG),-fpch-instantiate-templates) -c $(TEST_HEADER) -o $@

ifeq ($(UNITY),1)
$(call objects,$(TEST_FOLDERS)): $(TEST_PCH)
$(call objects,$(TEST_FOLDERS)): private FILE_FLAGS += -O0 -include $(TEST_HEADER) \
  $(if $(IS_CLANG),,-fpch-preprocess)
endif

define test_rule
$(call test_program,$1): $(call objects,$1) $(call test_layers,$1)
	$$(call say,LINK,$$@) $$(LINK) $$(filter %.o,$$^) \
	  -Wl,--start-group $$(filter %.a,$$^) -Wl,--end-group \
	  $$(TEST_LIBS) -lgtest_main -lgtest -Wl,--as-needed $$(SERVER_LIBS) -o $$@
endef
$(foreach folder,$(TEST_FOLDERS),$(eval $(call test_rule,$(folder))))

WHOLE_MATRIX := $(filter whole,$(LAB_MATRIX))
TSAN_FOLDERS := $(filter tests/rdma/% tests/io tests/rpc tests/rpc/% tests/nfs/proxy,$(TEST_FOLDERS))
BENCHMARKS := $(sort $(patsubst tests/bench/%/build.mk,%,$(wildcard tests/bench/*/build.mk)))

include $(sort $(shell find tests -name build.mk))

# Running them. Each program, script and lab scenario is a make job that leaves its counts in
# $(RESULTS), so tests overlap with the builds and together keep every core busy.

HOST_FOLDERS := $(filter-out tests/lab/%,$(TEST_FOLDERS))
# All run under ASan. make test also runs these optimised, since they have tests that a sanitizer
# would spoil, or start the server as it is installed.
RELEASE_FOLDERS := $(if $(WHOLE_MATRIX),$(HOST_FOLDERS),$(filter tests/rdma/% tests/io tests/rpc \
  tests/rpc/rdma tests/nfs/local tests/nfs/v3 tests/nfs/proxy tests/server/process,$(HOST_FOLDERS)))
SCRIPT_TESTS := $(sort $(shell find tests -name '*_test.sh'))
program_results = $(foreach folder,$1,result/program/$(notdir $(call test_program,$(folder))))

.PHONY: all-results results-release results-asan results-tsan in-release in-asan in-tsan
all-results: in-release in-asan in-tsan
in-release in-asan in-tsan: in-%:
	@$(MAKE) BUILD=$* results-$*

results-asan: $(call program_results,$(HOST_FOLDERS))
results-tsan: $(call program_results,$(sort $(TSAN_FOLDERS)))
results-release results-asan results-tsan:
	@:

# These start first, so that no core waits for them at the end.
LONGEST_SCENARIOS := proxy crashes outages locking frugality pressure exports operating local mounting
ALL_SCENARIOS := $(basename $(notdir $(wildcard tests/lab/scenarios/*.sh)))
# make test-all runs these on Linux 6.12 as well.
TWO_KERNEL_SCENARIOS := $(filter iwarp iwarp_pair nfs4 nfs4_pair,$(ALL_SCENARIOS))

# Reading the scenarios takes a moment, so only these goals do.
ifneq ($(filter results-release results-long result/lab%,$(MAKECMDGOALS)),)
SCENARIOS := $(shell tests/lab/run --list)
$(if $(filter 0,$(.SHELLSTATUS)),,$(error cannot read the lab's scenarios))
$(foreach name,$(ALL_SCENARIOS),\
  $(eval NEEDS_$(name) := $(shell BUILD=$(BUILD) tests/lab/run --needs $(name)))\
  $(eval result/lab/$(name) result/lab-6.12/$(name): $(NEEDS_$(name))))
results-release: $(addprefix result/lab/,$(filter $(SCENARIOS),$(LONGEST_SCENARIOS)) $(SCENARIOS)) \
  $(SCRIPT_TESTS:tests/%=result/script/%) $(call program_results,$(RELEASE_FOLDERS))
endif

# What make test leaves out. One at a time, since several of them measure, or fill the machine. Those
# that mostly wait have a lane of their own.
WAITING_SCENARIOS := soak troubleshooting
LONG_SCENARIOS := $(filter-out $(SCENARIOS),$(ALL_SCENARIOS))
one_at_a_time = status=0; for goal in $1; do $(MAKE) $$goal || status=1; done; exit $$status

.PHONY: results-long results-long-busy results-long-waiting results-long-needs
results-long: results-long-busy results-long-waiting
# Built first, so that the two lanes never build one file at once. What cannot be built fails again
# in its scenario's turn, and so keeps no other from running.
results-long-needs:
	+@$(MAKE) -k $(sort $(foreach name,$(LONG_SCENARIOS),$(NEEDS_$(name)))) || true
results-long-busy results-long-waiting: results-long-needs
results-long-busy:
	+@$(call one_at_a_time,$(addprefix result/lab/,$(filter-out $(WAITING_SCENARIOS),$(LONG_SCENARIOS))) \
	  $(TWO_KERNEL_SCENARIOS:%=result/lab-6.12/%))
results-long-waiting:
	+@$(call one_at_a_time,$(WAITING_SCENARIOS:%=result/lab/%))

run_scenario = BUILD=$(BUILD) $(call timed,lab) \
  tests/results lab $(RESULTS) $(@:result/%=%) tests/lab/run --no-build $*

$(ALL_SCENARIOS:%=result/lab/%): result/lab/%:
	@$(run_scenario)

$(ALL_SCENARIOS:%=result/lab-6.12/%): result/lab-6.12/%:
	@KERNEL=6.12 $(run_scenario)

$(call program_results,$(HOST_FOLDERS)): result/program/%: $(OUT)/tests/%
	@$(call timed,test-$(BUILD)) tests/results gtest $(RESULTS) $(BUILD)/$* $<

$(SCRIPT_TESTS:tests/%=result/script/%): result/script/%: products
	@OUT=$(OUT) $(call timed,script) tests/results script $(RESULTS) $* bash tests/$*
