// libFuzzer's entry point for the one target that FUZZ_TARGET names.
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "fmt/format.h"
#include "tests/fuzz/fuzz.h"

// Clang mangles this name differently from the GCC that built Debian's libfmt, so it needs its own
// copy.
template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);

// Writes the seeds into $MAPPERD_FUZZ_SEEDS, before libFuzzer reads its folders.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* folder = std::getenv("MAPPERD_FUZZ_SEEDS");
  if (folder == nullptr) return 0;
  int number = 0;
  for (const std::string& seed : mapperd::fuzz::FUZZ_TARGET.seeds()) {
    std::ofstream file(std::filesystem::path(folder) / ("seed-" + std::to_string(++number)));
    mapperd::fuzz::Require((file << seed).flush().good(), "the seeds can be written");
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::clock_t start = std::clock();
  mapperd::fuzz::FUZZ_TARGET.run({reinterpret_cast<const char*>(data), size});
  // A slow input, such as a range of a million hosts, stays out of the corpus: its mutants would
  // take up the whole run.
  return std::clock() - start > CLOCKS_PER_SEC / 50 ? -1 : 0;
}
