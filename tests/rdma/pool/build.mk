$(OUT)/tests/rdma-pool: $(POOL_JEMALLOC_OBJECTS)
$(OUT)/tests/rdma-pool: TEST_LIBS += -ljemalloc
# The fixture has an operator new of its own, and clang's TSan runtime cannot be overridden.
$(OUT)/tests/rdma-pool: TEST_LIBS += $(if $(and $(IS_CLANG),$(filter tsan,$(BUILD))),-fno-sanitize-link-c++-runtime)
