# Two proxies in front of GlusterFS and NFS-Ganesha, all inside the lab's guests. It is too slow for
# make test. The scenario names its own packages, which are unpacked for the guests and never installed.

.PHONY: test-cluster
test-cluster: setup-lab
	@BUILD=$(BUILD) tests/lab/run cluster
