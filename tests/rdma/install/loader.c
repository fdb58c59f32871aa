/* A program that loads the library with dlopen. Its argument is the library's path. */
#include <dlfcn.h>
#include <rdmapool/rdmapool.h>
#include <stdio.h>

#define LOADED(function) ((__typeof__(&function))dlsym(library, #function))

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (library == NULL) {
    puts(argc == 2 ? dlerror() : "give the library's path");
    return 1;
  }
  static struct ibv_pd pd;
  rdmapool* pool = NULL;
  struct rdmapool_buffer buffer = {0};
  if (LOADED(rdmapool_create)(&pd, IBV_ACCESS_LOCAL_WRITE, NULL, &pool) == 0 &&
      LOADED(rdmapool_alloc)(pool, 100, &buffer) == 0) {
    LOADED(rdmapool_alloc)(pool, 100, NULL);
  }
  printf("lkey %u; then: %s\n", buffer.lkey, LOADED(rdmapool_last_error)());
  return 0;
}
