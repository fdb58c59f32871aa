$(OUT)/tests/server-process: | $(SERVER)
TSAN_FOLDERS += $(if $(WHOLE_MATRIX),tests/server/process)
