$(OUT)/tests/server-libnfs: TEST_LIBS += -lnfs
$(OUT)/tests/server-libnfs: | $(SERVER)
TSAN_FOLDERS += $(if $(WHOLE_MATRIX),tests/server/libnfs)
