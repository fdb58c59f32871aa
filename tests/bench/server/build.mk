# make bench-server prints the tables of docs/reference/performance.md, and draws $(OUT)/bench/server.svg,
# which is kept as docs/reference/performance.svg.

$(OUT)/bench/nfs-load: $(call objects,tests/bench/server/load) $(LAYERS_rpc)
	$(call say,LINK,$@) $(LINK) $^ -Wl,--as-needed $(SERVER_LIBS) -o $@

$(OUT)/bench/fileless-server: $(call objects,tests/bench/server/fileless) $(LAYERS_nfs)
	$(call say,LINK,$@) $(LINK) $^ $(SERVER_LIBS) -o $@

.PHONY: bench-server
bench-server: $(SERVER) $(OUT)/bench/nfs-load $(OUT)/bench/fileless-server $(OUT)/lab/everyday-work
	$(call install_packages,tests/bench/server/packages.txt)
	@tests/bench/server/on-host $(OUT) >$(OUT)/bench/server-host.tsv
	@BUILD=$(BUILD) tests/lab/run --no-build speed
	@BUILD=$(BUILD) tests/lab/run --no-build everyday
	@tests/bench/server/report $(OUT)/lab-logs/speed/speed.tsv $(OUT)/lab-logs/everyday/everyday.tsv \
	  $(OUT)/bench/server-host.tsv $(OUT)/bench/server.svg
