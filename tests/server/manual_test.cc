// Keeps the manual and the examples true. It runs at the top of the tree.
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "server/conf/keys.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

std::string file_text(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  EXPECT_NE(text.str(), "") << "cannot read " << path;
  return text.str();
}

// From `start` up to the next `end`.
std::string part_of(const std::string& text, const std::string& start, std::string_view end) {
  const size_t from = text.find(start);
  if (from == std::string::npos) return "";
  return text.substr(from, text.find(end, from + start.size()) - from);
}

// Each key's heading and the line below it, in the order of the page.
std::vector<std::string> documented_keys(const std::string& section) {
  constexpr std::string_view kHeading = "\n### ";
  std::vector<std::string> keys;
  for (size_t at = section.find(kHeading); at != section.npos; at = section.find(kHeading, at)) {
    at += kHeading.size();
    const size_t first_line = section.find("\n\n", at) + 2;
    keys.push_back(section.substr(at, section.find('\n', first_line) - at));
  }
  return keys;
}

TEST(Manual, DescribesExactlyTheKeysThatExistWithTheirDefaultsAndWhetherTheyReload) {
  const std::string page = file_text("docs/reference/configuration.md");
  for (const conf::Section& section : conf::describe_defaults()) {
    std::set<std::string> expected;
    for (const auto& [key, value, reloadable] : section.settings) {
      expected.insert(
          fmt::format("`{}`\n\n{}. {}.", key,
                      value.text.empty() ? "No default" : fmt::format("Default: `{}`", value.text),
                      reloadable ? "A reload applies it" : "Needs a restart"));
    }
    for (const std::string& key :
         documented_keys(part_of(page, fmt::format("\n## [{}", section.kind), "\n## "))) {
      EXPECT_EQ(expected.erase(key), 1U) << "[" << section.kind << "] has no such key: " << key;
    }
    for (const std::string& key : expected) {
      ADD_FAILURE() << "[" << section.kind << "] in the manual lacks: " << key;
    }
  }
}

TEST(Manual, TheExamplesAreValidWithAndWithoutTheirCommentedKeys) {
  for (const char* path : {"conf/exports.conf", "conf/proxy.conf"}) {
    const std::string text = file_text(path);
    std::string uncommented = text;
    for (char letter = 'a'; letter <= 'z'; ++letter) {
      uncommented = replaced(uncommented, std::string("\n#") + letter, std::string("\n") + letter);
    }
    EXPECT_NE(checked(uncommented), checked(text)) << path;
  }
}

TEST(Manual, ItsConfFilesAreValid) {
  constexpr std::string_view kFence = "```ini\n";
  size_t examples = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("docs")) {
    if (entry.path().extension() != ".md") continue;
    SCOPED_TRACE(entry.path());
    const std::string page = file_text(entry.path().c_str());
    for (size_t at = page.find(kFence); at != page.npos; at = page.find(kFence, at), ++examples) {
      at += kFence.size();
      const std::string block = page.substr(at, page.find("```", at) - at);
      const bool is_for_systemd = block.starts_with("[Unit]") || block.starts_with("[Service]");
      if (!is_for_systemd) config_of(block);
    }
  }
  EXPECT_GT(examples, 0U);
}

TEST(Manual, ItsMemoryBudgetIsWhatCheckPrints) {
  const std::string text = checked("[server]\nworkers = 2\n[pool]\nmax_size = 64M\n");
  EXPECT_TRUE(has(file_text("docs/guide/sizing.md"), text.substr(text.find("# Memory budget"))));
}

}  // namespace
}  // namespace testing_server
