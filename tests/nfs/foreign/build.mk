# It shares the fixture of tests/nfs/local, and so needs its view of system calls.
$(call test_program,tests/nfs/foreign): $(OBJ)/tests/nfs/local/system_calls.o
TSAN_FOLDERS += tests/nfs/foreign
