# Entry points. The rules are in mk/.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:

include mk/config.mk
include mk/library.mk
include mk/products.mk
include mk/tests.mk
include mk/lint.mk

.PHONY: all clean
all: $(SERVER) $(POOL_STATIC) $(POOL_SHARED)

clean:
	rm -rf build

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)
