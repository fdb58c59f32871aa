$(call test_program,tests/lab/transport): $(LAYERS_rpc)
