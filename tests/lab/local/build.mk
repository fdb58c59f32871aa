$(call test_program,tests/lab/local): $(LAYERS_nfs)
