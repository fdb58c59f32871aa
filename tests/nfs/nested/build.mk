# It shares the fixture of tests/nfs/local, and so needs its stand-ins.
$(call test_program,tests/nfs/nested): $(OBJ)/tests/nfs/local/sandbox.o
TSAN_FOLDERS += $(if $(WHOLE_MATRIX),tests/nfs/nested)
