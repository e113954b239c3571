#include "tools/sim/files.h"

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace mapperd::test {

std::filesystem::path Built(std::string_view path) {
  return std::filesystem::path(MAPPERD_BUILD_DIR) / path;
}

std::filesystem::path Product(std::string_view path) {
  const char* other = std::getenv("MAPPERD_PROGRAMS");
  return other != nullptr && *other != '\0' ? std::filesystem::absolute(other) / path : Built(path);
}

std::filesystem::path SiteFile(std::string_view name) {
  return std::filesystem::path(MAPPERD_SOURCE_DIR).parent_path() / "shared/fabrics" / name;
}

ScratchDir::ScratchDir() {
  std::string name = std::filesystem::temp_directory_path() / "mapperd-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), name);
  }
  path_ = name;
}

ScratchDir::~ScratchDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace mapperd::test
