$(OUT)/lab/gss-probe: $(LAYERS_rpc)
