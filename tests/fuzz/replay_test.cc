// Runs the fuzz targets without libFuzzer. A violated property aborts the test with its
// description.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "common/base/files.h"
#include "core/util/printable.h"
#include "tests/fuzz/fuzz.h"

namespace mapperd::fuzz {
namespace {

void Replay(const Target& target, std::string_view name) {
  const std::vector<std::string> seeds = target.seeds();
  for (const std::string& seed : seeds) EXPECT_TRUE(target.run(seed)) << Printable(seed);

  constexpr int kMutants = 1000;
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < kMutants; ++i) {
    std::string input = seeds[i % seeds.size()];
    const std::size_t at = random() % input.size();
    const std::size_t from = random() % input.size();
    input.replace(at, i % 3 == 0 ? random() % 4 : 1, input.substr(from, 1));
    accepted += target.run(input);
  }
  // Hardly any mutant would be accepted if it had to pass a checksum.
  EXPECT_GT(accepted, kMutants / 4);
  EXPECT_LT(accepted, kMutants);

  for (const auto& file :
       std::filesystem::directory_iterator(std::filesystem::path(FOUND_DIR) / name)) {
    target.run(ReadFile(file, 1 << 20).value());
  }
}

TEST(FuzzTest, Dumps) { Replay(kDumps, "dumps"); }
TEST(FuzzTest, HostLists) { Replay(kHostLists, "host_lists"); }
TEST(FuzzTest, MapFiles) { Replay(kMapFiles, "map_files"); }

// Makes each byte of the files large in turn. The target requires that libmapclient never passes
// such a number on as a count or an index.
TEST(FuzzTest, AnyNumberInANodesFilesMayBeHuge) {
  const std::vector<std::string> seeds = kMapFiles.seeds();
  const auto files = std::ranges::find(seeds, 'N', [](const std::string& seed) { return seed[0]; });
  ASSERT_NE(files, seeds.end());
  int opened = 0;
  for (std::size_t at = 1; at < files->size(); ++at) {
    std::string input = *files;
    input[at] = '\x7f';
    opened += kMapFiles.run(input);
  }
  EXPECT_GT(opened, std::ssize(*files) / 2);
}

}  // namespace
}  // namespace mapperd::fuzz
