$(OUT)/tests/rdma-pool: $(POOL_JEMALLOC_OBJECTS)
$(OUT)/tests/rdma-pool: TEST_LIBS += -ljemalloc
