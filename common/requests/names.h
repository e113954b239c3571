// Port names, and the bodies of the requests about them. Header-only, like message.h.
//
//   kPublish   name, port, 1 if shared  ->  the path of its tether, from the run folder
//   kWithdraw  name
//   kLookUp    name, owner or nothing   ->  port
//   kNames                              ->  for each entry, Pack of it and its host
#pragma once

#include <algorithm>

#include "common/requests/message.h"

namespace mapperd::requests {

inline constexpr std::size_t kMaxNameBytes = 128;
inline constexpr std::size_t kMaxPortBytes = 1024;

inline bool IsName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes &&
         std::ranges::all_of(name, [](char c) { return c > ' ' && c <= '~' && c != '/'; });
}

struct Entry {
  std::string user;
  std::string name;
  std::string port;
  bool is_shared = false;
  std::uint64_t granted_at_ms = 0;  // By the coordinator's clock.

  bool IsValid() const {
    return !user.empty() && IsName(name) && port.size() <= kMaxPortBytes &&
           port.find('\0') == std::string::npos;
  }
  friend bool operator==(const Entry&, const Entry&) = default;
};

inline std::string Pack(const Entry& entry) {
  Packer to;
  to.Text(entry.user).Text(entry.name).Text(entry.port);
  return to.Number(entry.is_shared).Number(entry.granted_at_ms).Take();
}

inline std::optional<Entry> UnpackEntry(std::string_view bytes) {
  Unpacker from(bytes);
  Entry entry{from.Text(kMaxLabelBytes), from.Text(), from.Text(), from.Number(1) == 1,
              from.Number(INT64_MAX)};
  if (!from.ok() || !entry.IsValid()) return std::nullopt;
  return entry;
}

}  // namespace mapperd::requests
