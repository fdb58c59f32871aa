# make bench-isolation prints how much one client is delayed by each kind of bad neighbour.

$(OUT)/bench/isolation-clients: $(call objects,tests/bench/isolation/clients)
	$(call say,LINK,$@) $(LINK) $^ -o $@

$(OUT)/bench/isolation-daemon: $(call objects,tests/bench/isolation/daemon)
	$(call say,LINK,$@) $(LINK) $^ -o $@

.PHONY: bench-isolation
bench-isolation: $(SERVER) $(OUT)/bench/isolation-clients $(OUT)/bench/isolation-daemon
	$(call install_packages,tests/bench/isolation/packages.txt)
	@tests/bench/isolation/run $(OUT)
