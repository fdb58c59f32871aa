$(OUT)/tests/server-process: | $(SERVER)
TSAN_FOLDERS += tests/server/process
