$(OBJ)/tests/lab/count-allocations/%.o: FILE_FLAGS += -fPIC

$(OUT)/lab/count-allocations.so: $(call objects,tests/lab/count-allocations)
	$(call say,LINK,$@) $(LINK) -shared $^ -o $@
