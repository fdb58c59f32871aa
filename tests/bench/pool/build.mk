# make bench-pool prints the tables of docs/pool-performance.md.

POOL_BENCH := $(OUT)/bench/pool

# The pool is a shared library here, as its rivals are. The C and C++ runtimes come before those,
# so that none of them replaces the process's malloc.
$(POOL_BENCH): $(call objects,tests/bench/pool) $(POOL_SHARED) $(POOL_JEMALLOC)
	$(call say,LINK,$@) $(LINK) -Wl,--no-as-needed $^ -lstdc++ -lc -lmimalloc -ljemalloc -lucs \
	  -Wl,--export-dynamic-symbol=ibv_reg_mr_iova2,--export-dynamic-symbol=ibv_dereg_mr \
	  -Wl,-rpath,'$$ORIGIN/../lib' -o $@

.PHONY: bench-pool
bench-pool: $(POOL_BENCH)
	@$<
