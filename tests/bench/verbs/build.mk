# make bench-verbs prints what each call costs the server on an RDMA device, for docs/reference/performance.md.

$(OBJ)/tests/bench/verbs/count/%.o: FILE_FLAGS += -fPIC

$(OUT)/bench/count-verbs.so: $(call objects,tests/bench/verbs/count)
	$(call say,LINK,$@) $(LINK) -shared $^ -lrdmacm -libverbs -o $@

$(OUT)/bench/null-calls: $(call objects,tests/bench/verbs/load)
	$(call say,LINK,$@) $(LINK) $^ -lrdmacm -libverbs -o $@

.PHONY: bench-verbs
bench-verbs: $(SERVER) $(OUT)/bench/count-verbs.so $(OUT)/bench/null-calls
	@BUILD=$(BUILD) tests/lab/run --no-build tests/bench/verbs/verbs_calls.sh
	@cat $(OUT)/lab-logs/verbs_calls/table.md
