// What the functions that read a snapshot share. None allocates, so none can throw.
#pragma once

#include <algorithm>
#include <cstddef>

#include "libmapclient/src/snapshot.h"

// A struct's size in the release that brought it, which every caller has at least.
#define MAPC_SIZE_UP_TO(type, field) (offsetof(type, field) + sizeof(type::field))

namespace mapclient {

namespace layout = mapperd::layout;
using layout::Found;
using layout::FoundPort;
using layout::Kind;
using layout::kNone;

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

// A record of a section that an older daemon's file lacks. There it has its defaults.
template <typename Record>
std::optional<Record> ReadIfAny(const layout::MappedFile& file, Kind kind, std::uint64_t index) {
  return file.Count(kind) == 0 ? Record{} : file.Read<Record>(kind, index);
}

inline mapc_status FindGuid(const mapc_snapshot& snapshot, std::uint64_t guid, FoundPort& found) {
  return StatusOf(FindPort(snapshot.hosts, guid, found), MAPC_ERR_UNKNOWN_PORT);
}

inline mapc_status FindHostPort(const mapc_snapshot& snapshot, std::uint64_t guid,
                                FoundPort& found) {
  const mapc_status status = FindGuid(snapshot, guid, found);
  return status == MAPC_OK && found.host == kNone ? MAPC_ERR_UNKNOWN_HOST : status;
}

inline std::optional<std::uint8_t> StateOf(const mapc_snapshot& snapshot, std::uint32_t port) {
  return snapshot.states.Read<std::uint8_t>(Kind::kPortStates, port);
}

inline std::optional<layout::PortDetail> DetailOf(const mapc_snapshot& snapshot,
                                                  std::uint32_t port) {
  return ReadIfAny<layout::PortDetail>(snapshot.hosts, Kind::kPortDetails, port);
}

// Empty if the port's keys are unknown.
inline std::optional<layout::KeyTable> KeysOf(const mapc_snapshot& snapshot, std::uint32_t port) {
  const auto detail = DetailOf(snapshot, port);
  if (!detail) return std::nullopt;
  if (detail->key_table == kNone) return layout::KeyTable{};
  return snapshot.hosts.Read<layout::KeyTable>(Kind::kKeyTables, detail->key_table);
}

inline mapc_status ReadHost(const mapc_snapshot& snapshot, std::uint32_t index,
                            layout::Host& host) {
  if (index >= snapshot.hosts.Count(Kind::kHosts)) return MAPC_ERR_INVALID;
  const auto stored = snapshot.hosts.Read<layout::Host>(Kind::kHosts, index);
  if (!stored) return MAPC_ERR_DAMAGED;
  host = *stored;
  return MAPC_OK;
}

std::optional<mapc_host_state> HostStateOf(const mapc_snapshot& snapshot, const layout::Host& host);

}  // namespace mapclient
