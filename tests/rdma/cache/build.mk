$(OUT)/tests/lab-cache: $(OBJ)/tests/rdma/cache/reader_hooks.o
$(OUT)/tests/rdma-cache $(OUT)/tests/lab-cache: TEST_LIBS += -Wl,--wrap=poll,--wrap=read
