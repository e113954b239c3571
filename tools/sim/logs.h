// The logs and the output of the programs that tests run.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include "common/base/files.h"

namespace mapperd::test {

// Empty if there is none yet.
inline std::string ReadLog(const std::filesystem::path& path) {
  return ReadFile(path, std::size_t{1} << 30).value_or("");
}

// The last lines of `log`, enough to explain a failure.
inline std::string EndOf(std::string_view log) {
  return std::string(log.substr(log.size() - std::min<std::size_t>(log.size(), 2000)));
}

inline int CountOf(std::string_view log, std::string_view text) {
  int count = 0;
  for (auto at = log.find(text); at != log.npos; at = log.find(text, at + 1)) ++count;
  return count;
}

}  // namespace mapperd::test
