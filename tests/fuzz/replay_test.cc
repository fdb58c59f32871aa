// Runs every fuzz target on its seeds, on seeded mutations of them, and on what fuzzing has found.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "tests/fuzz/targets.h"

namespace fuzz {
namespace {

// From a copy of exactly its size, so that ASan sees a read past the end.
bool run_exactly(const Target& target, std::string_view input) {
  const rpc::Bytes bytes = rpc::as_bytes(input);
  return target.run(std::vector(bytes.begin(), bytes.end()));
}

// A finding is a file named TARGET-anything. The target aborts if the fault is back.
void replay_findings() {
  for (const auto& file : std::filesystem::directory_iterator("tests/fuzz/findings")) {
    const std::string name = file.path().filename();
    if (name == "README.md") continue;
    std::ifstream in(file.path(), std::ios::binary);
    const std::string input(std::istreambuf_iterator<char>(in), {});
    int runs = 0;
    for (const Target& target : targets()) {
      if (!name.starts_with(target.name)) continue;
      run_exactly(target, input);
      ++runs;
    }
    EXPECT_EQ(runs, 1) << name;
  }
}

TEST(Fuzz, SeedsAreAcceptedAndMutationsAndFindingsDoNoHarm) {
  replay_findings();
  std::mt19937 random(1);
  for (const Target& target : targets()) {
    size_t accepted_seeds = 0;
    size_t refused_mutations = 0;
    const std::vector<std::string> seeds = target.seeds();
    for (const std::string& seed : seeds) accepted_seeds += run_exactly(target, seed) ? 1 : 0;
    for (int i = 0; i < 1000; ++i) {
      std::string input = seeds[random() % seeds.size()];
      input[random() % input.size()] = static_cast<char>(random());
      if (i % 3 == 0) input.resize(random() % input.size());
      refused_mutations += run_exactly(target, input) ? 0 : 1;
    }
    EXPECT_GE(2 * accepted_seeds, seeds.size()) << target.name;
    EXPECT_GT(refused_mutations, 0) << target.name;
  }
}

}  // namespace
}  // namespace fuzz
