# The server. Each layer is an archive, and links only the layers below it.

SERVER := $(OUT)/bin/nfs-rdma-proxy
SERVER_LIBS := -lrdmacm -luring -lev -lfmt -lnuma -lsodium -lsystemd \
  -lgssapi_krb5 -lkrb5 -lcrypto -lnfsidmap -lncursesw -ltinfo $(POOL_LIBS)

define layer
$(OBJ)/lib$1.a: $(call objects,$(filter-out src/server/main,$(call folders_under,src/$1)))
	$$(call say,AR,$$@) rm -f $$@; $$(AR) rcsT $$@ $$^
endef
$(foreach name,io rpc nfs server,$(eval $(call layer,$(name))))

# No call passes through these, and their templates are slow to optimise.
$(call objects,$(addprefix src/server/,cli conf report top)): FILE_FLAGS += $(if $(filter release,$(BUILD)),-O1)

# These print the version.
$(call objects,$(addprefix src/server/,cli report stats)): mk/config.mk

LAYERS_rdma := $(POOL_STATIC)
LAYERS_io := $(OBJ)/libio.a $(LAYERS_rdma)
LAYERS_rpc := $(OBJ)/librpc.a $(LAYERS_io)
LAYERS_nfs := $(OBJ)/libnfs.a $(LAYERS_rpc)
LAYERS_server := $(OBJ)/libserver.a $(LAYERS_nfs)

$(SERVER): $(call objects,src/server/main) $(LAYERS_server)
	$(call say,LINK,$@) $(LINK) $^ $(SERVER_LIBS) -o $@
