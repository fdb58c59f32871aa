$(OBJ)/tests/lab/imitate-card/%.o: FILE_FLAGS += -fPIC

$(OUT)/lab/imitate-card.so: $(call objects,tests/lab/imitate-card)
	$(call say,LINK,$@) $(LINK) -shared $^ -lrdmacm -libverbs -o $@
