# make bench-pool prints the tables of docs/library/performance.md. ARGS goes to the program.

POOL_BENCH := $(OUT)/bench/pool

# The pool is a shared library here, as its rivals are. The C and C++ runtimes come before those,
# so that none of them replaces the process's malloc. The new tags let LD_LIBRARY_PATH choose
# another build of the pool.
$(POOL_BENCH): $(call objects,tests/bench/pool) $(POOL_SHARED) $(POOL_JEMALLOC)
	$(call say,LINK,$@) $(LINK) -Wl,--no-as-needed $^ -lstdc++ -lc -lmimalloc -ljemalloc -lucs \
	  -Wl,--export-dynamic-symbol=ibv_reg_mr_iova2,--export-dynamic-symbol=ibv_dereg_mr \
	  -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../lib' -o $@

.PHONY: bench-pool record-pool-trace
bench-pool: $(POOL_BENCH)
	@$< $(ARGS)

# make record-pool-trace records the workload `server` anew.
POOL_RECORDING := tests/bench/pool/recording

$(OUT)/bench/tapped-server: $(call objects,$(POOL_RECORDING)/tap src/server/main) $(LAYERS_server)
	$(call say,LINK,$@) $(LINK) $^ $(SERVER_LIBS) -o $@ -Wl,--wrap=munmap \
	  -Wl,--wrap=_ZN8rdmapool4Pool8allocateEmRKNS_15AllocateOptionsE \
	  -Wl,--wrap=_ZN8rdmapool4Pool4waitERNS_6WaiterEmRKNS_15AllocateOptionsE

$(OUT)/bench/trace-load: $(call objects,$(POOL_RECORDING)/load)
	$(call say,LINK,$@) $(LINK) $^ -lnfs -o $@

record-pool-trace: $(OUT)/bench/tapped-server $(OUT)/bench/trace-load
	$(POOL_RECORDING)/record $^ >$(OUT)/bench/server_trace.inc
	mv $(OUT)/bench/server_trace.inc tests/bench/pool/
