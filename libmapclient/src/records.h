// Helpers for the functions that read a snapshot. None allocates, so none can throw.
#pragma once

#include <algorithm>
#include <cstddef>

#include "libmapclient/src/snapshot.h"

// The size of a struct up to and including `field`. With the last field of the struct's first
// release, this is the smallest size that any caller can pass.
#define MAPC_SIZE_UP_TO(type, field) (offsetof(type, field) + sizeof(type::field))

// Declares `name` as the value that a read from the map gives. If the read gives nothing, the
// function returns MAPC_ERR_DAMAGED. This expands to several statements, so it needs braces.
#define MAPC_READ(name, ...)                      \
  const auto name##_if_intact = (__VA_ARGS__);    \
  if (!name##_if_intact) return MAPC_ERR_DAMAGED; \
  const auto& name = *name##_if_intact  // NOLINT(bugprone-macro-parentheses)

namespace mapclient {

using layout::Found;
using layout::FoundPort;
using layout::Kind;
using layout::kNone;
using layout::ReadIfAny;

// Copies `value` to a caller's struct of `size` bytes, which may be older or newer than ours.
template <typename Struct>
mapc_status Fill(const Struct& value, void* out, std::size_t size) {
  if (size == sizeof(value)) {
    std::memcpy(out, &value, sizeof(value));
  } else {
    std::memset(out, 0, size);
    std::memcpy(out, &value, std::min(size, sizeof(value)));
  }
  return MAPC_OK;
}

inline mapc_status StatusOf(Found found, mapc_status absent) {
  return found == Found::kYes ? MAPC_OK : found == Found::kNo ? absent : MAPC_ERR_DAMAGED;
}

inline mapc_status FindGuid(const mapc_snapshot& snapshot, std::uint64_t guid, FoundPort& found) {
  return StatusOf(FindPort(snapshot.hosts, guid, found), MAPC_ERR_UNKNOWN_PORT);
}

inline mapc_status FindHostPort(const mapc_snapshot& snapshot, std::uint64_t guid,
                                FoundPort& found) {
  const mapc_status status = FindGuid(snapshot, guid, found);
  return status == MAPC_OK && found.host == kNone ? MAPC_ERR_UNKNOWN_HOST : status;
}

// Returns an empty table if the port's P_Keys are unknown, and nothing if the file is damaged.
inline std::optional<layout::KeyTable> KeysOf(const mapc_snapshot& snapshot, std::uint32_t port) {
  const auto detail = DetailOf(snapshot, port);
  if (!detail) return std::nullopt;
  if (detail->key_table == kNone) return layout::KeyTable{};
  return snapshot.hosts.Read<layout::KeyTable>(Kind::kKeyTables, detail->key_table);
}

inline mapc_status ReadHost(const mapc_snapshot& snapshot, std::uint32_t index,
                            layout::Host& host) {
  if (index >= snapshot.hosts.Count(Kind::kHosts)) return MAPC_ERR_INVALID;
  MAPC_READ(stored, snapshot.hosts.Read<layout::Host>(Kind::kHosts, index));
  host = stored;
  return MAPC_OK;
}

}  // namespace mapclient
