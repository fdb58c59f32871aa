# Programs for the guests: tests/lab/programs/NAME/ becomes $(OUT)/lab/NAME, which is on their PATH.
# A folder's build.mk may add archives as prerequisites, or TEST_LIBS.

define lab_program_rule
$(OUT)/lab/$(notdir $1): $(call objects,$1)
	$$(call say,LINK,$$@) $$(LINK) $$(filter %.o,$$^) \
	  -Wl,--start-group $$(filter %.a,$$^) -Wl,--end-group \
	  -Wl,--as-needed $$(TEST_LIBS) $$(SERVER_LIBS) -o $$@
endef
$(foreach folder,$(call folders_under,tests/lab/programs),$(eval $(call lab_program_rule,$(folder))))

# Emulation makes every instruction dear.
$(OBJ)/tests/lab/programs/%.o: FILE_FLAGS += -O2
