TSAN_FOLDERS += $(if $(WHOLE_MATRIX),tests/nfs/v4)
