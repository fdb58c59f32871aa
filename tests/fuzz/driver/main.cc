// libFuzzer's entry points. FUZZ_TARGET names the target, and FUZZ_CORPUS gets its seeds.
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "tests/fuzz/targets.h"

namespace {

const fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("FUZZ_TARGET");
  const char* corpus = std::getenv("FUZZ_CORPUS");
  for (const fuzz::Target& target : fuzz::targets()) {
    if (name != nullptr && std::string_view(name) == target.name) chosen = &target;
  }
  if (chosen == nullptr) {
    std::fputs("set FUZZ_TARGET to a name from tests/fuzz/targets.cc\n", stderr);
    std::exit(2);
  }
  if (corpus == nullptr) return 0;
  int index = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(std::string(corpus) + "/seed-" + std::to_string(index++), std::ios::binary)
        << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run(std::as_bytes(std::span(data, size)));
  return 0;
}
