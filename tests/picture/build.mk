# make picture draws the README's picture again, from a real pool.

$(OUT)/pool-picture: $(call objects,tests/picture) $(LAYERS_rdma)
	$(call say,LINK,$@) $(LINK) $^ -lfmt $(POOL_LIBS) -o $@

.PHONY: picture
picture: $(OUT)/pool-picture
	@$< >$(OUT)/pool.svg
	cp $(OUT)/pool.svg docs/pool.svg
