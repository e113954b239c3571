#include "tools/mapctl/host_option.h"

#include "common/base/files.h"
#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

absl::StatusOr<std::vector<ListedHost>> ReadHostOption(const char* option,
                                                       const std::string& text) {
  if (text.starts_with('@')) {
    const std::string path = text.substr(1);
    const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxHostListBytes);
    return bytes.ok() ? ParseHostFile(path, *bytes) : bytes.status();
  }
  absl::StatusOr<std::vector<ListedHost>> hosts = ParseHosts(option, text);
  if (!hosts.ok()) return WrongCall(std::string(hosts.status().message()));
  return hosts;
}

}  // namespace mapperd::mapctl
