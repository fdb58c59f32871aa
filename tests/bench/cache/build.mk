# make bench-cache: a hit in the registration cache, beside UCX's.

$(OUT)/bench/cache: $(call objects,tests/bench/cache) $(OBJ)/tests/rdma/cache/stub_device.o \
  $(LAYERS_rdma)
	$(call say,LINK,$@) $(LINK) $^ -lucs -lucm $(POOL_LIBS) -o $@

.PHONY: bench-cache
bench-cache: $(OUT)/bench/cache
	@$<
