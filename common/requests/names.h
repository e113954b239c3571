// MPI port names, and the bodies of the requests about them and of their replies.
//
//   kPublish   name, port, 1 if shared     ->  the liveness pipe's path, relative to the run folder
//   kWithdraw  name
//   kLookUp    name, owner or ""           ->  port
//   kNames                                 ->  for each entry: the packed entry, its host
//   kClaim     a node's names, new entry   ->  granted_at_ms
//   kRelease   a node's names
//
// kClaim asks the coordinator to add the entry as the next version of the node's names. kRelease
// tells the coordinator that a name was withdrawn, sooner than the node's report would.
#pragma once

#include <algorithm>

#include "common/requests/message.h"

namespace mapperd::requests {

inline constexpr std::size_t kMaxNameBytes = 128;
inline constexpr std::size_t kMaxPortBytes = 1024;

inline bool IsValidName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes &&
         std::ranges::all_of(name, [](char c) { return c > ' ' && c <= '~' && c != '/'; });
}

struct NameEntry {
  std::string user;
  std::string name;
  std::string port;
  bool is_shared = false;           // Other users may look it up.
  std::uint64_t granted_at_ms = 0;  // By the coordinator's clock.

  bool IsValid() const {
    return !user.empty() && IsValidName(name) && port.size() <= kMaxPortBytes &&
           port.find('\0') == std::string::npos;
  }
  friend bool operator==(const NameEntry&, const NameEntry&) = default;
};

inline std::string Pack(const NameEntry& entry) {
  Packer to;
  to.Text(entry.user).Text(entry.name).Text(entry.port);
  return to.Number(entry.is_shared).Number(entry.granted_at_ms).Take();
}

inline std::optional<NameEntry> UnpackNameEntry(std::string_view bytes) {
  Unpacker from(bytes);
  NameEntry entry{from.Text(kMaxLabelBytes), from.Text(), from.Text(), from.Number(1) == 1,
                  from.Number(INT64_MAX)};
  if (!from.ok() || !entry.IsValid()) return std::nullopt;
  return entry;
}

}  // namespace mapperd::requests
