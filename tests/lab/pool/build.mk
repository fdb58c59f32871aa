$(OUT)/tests/lab-pool: $(POOL_JEMALLOC_OBJECTS)
$(OUT)/tests/lab-pool: TEST_LIBS += -ljemalloc
