# librdmapool, static and shared.

POOL_STATIC := $(OUT)/lib/librdmapool.a
POOL_SHARED := $(OUT)/lib/librdmapool.so
POOL_OBJECTS := $(call objects,$(addprefix src/rdma/,verbs pool cache c))
POOL_LIBS := -libverbs

$(OBJ)/src/rdma/%.o: FILE_FLAGS += -fPIC -fno-semantic-interposition

$(POOL_STATIC): $(POOL_OBJECTS)
	$(call say,AR,$@) rm -f $@; $(AR) rcs $@ $^

$(POOL_SHARED): $(POOL_OBJECTS)
	$(call say,LINK,$@) $(LINK) -shared $^ $(POOL_LIBS) -o $@
