// A C++ program that uses an installed library.
#include <rdmapool/pool.h>

#include <cstdio>

int main() {
  const auto pool = rdmapool::Pool::create({});
  if (!pool) return 1;
  // The second comes from the thread's cache, by code that is compiled into this program.
  const std::byte* first = (*pool)->allocate(100)->data();
  std::puts((*pool)->allocate(100)->data() == first ? "the same buffer" : "another buffer");
  return 0;
}
