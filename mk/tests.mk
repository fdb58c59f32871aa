# Test programs: one for each folder under tests/ that has a *_test.cc.
# tests/rpc/tcp/ becomes $(OUT)/tests/rpc-tcp, and links the rpc layer and those below it.
# A folder's build.mk may add prerequisites to its program, or TEST_LIBS.

TEST_FOLDERS := $(call folders_of,$(shell find tests -name '*_test.cc'))
test_program = $(OUT)/tests/$(subst /,-,$(1:tests/%=%))
test_layers = $(LAYERS_$(word 2,$(subst /, ,$1)))
LAYERS_lab := $(LAYERS_rdma)

# Optimising test bodies costs more time than it saves.
$(OBJ)/tests/%.o: FILE_FLAGS += $(if $(findstring /bench/,$@),,-O0)

define test_rule
$(call test_program,$1): $(call objects,$1) $(call test_layers,$1)
	$$(call say,LINK,$$@) $$(LINK) $$(filter %.o,$$^) \
	  -Wl,--start-group $$(filter %.a,$$^) -Wl,--end-group \
	  $$(TEST_LIBS) -lgtest_main -lgtest -Wl,--as-needed $$(SERVER_LIBS) -o $$@
endef
$(foreach folder,$(TEST_FOLDERS),$(eval $(call test_rule,$(folder))))

include $(shell find tests -name build.mk)
