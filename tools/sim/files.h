// Where tests find the programs and the real sites' dumps, and where they may write.
#pragma once

#include <filesystem>
#include <string_view>

namespace mapperd::test {

// A path under the build folder, such as "bin/mapctl".
std::filesystem::path Built(std::string_view path);

// Like Built, for a file of the product that a simulated site runs. It comes from the build folder
// $MAPPERD_PROGRAMS if that is set, so that a test can be tried on another version.
std::filesystem::path Product(std::string_view path);

// A file or folder among the real sites' dumps, which lie beside the checkout.
std::filesystem::path SiteFile(std::string_view name);

#define SKIP_WITHOUT_SITE_FILES()                              \
  if (!std::filesystem::exists(::mapperd::test::SiteFile(""))) \
  GTEST_SKIP() << "needs the real sites' dumps in ../shared/fabrics"

// A new empty folder, removed with all that it holds. Its path is short enough for a unix socket.
class ScratchDir {
 public:
  ScratchDir();
  ~ScratchDir();
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace mapperd::test
