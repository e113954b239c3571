// The mapped files that make up one epoch of the map, and the facts about hosts that take more than
// one record to read. libmapclient and the daemon share it, so it needs only the C++ runtime.
#pragma once

#include <filesystem>
#include <memory>

#include "common/mapfile/reader/mapped_file.h"

namespace mapperd::layout {

struct MappedMap {
  MappedFile root_file, hosts, states, tables, overlay;
  Root root;
  std::string_view cluster;

  Opened ReadRoot();  // Fills in `root` and `cluster`, once root_file is open.
  Opened OpenListedFiles(const std::filesystem::path& run_dir);  // Those that the root names.
};

inline constexpr std::array kListedFiles = {
    std::pair(kStatesFile, &MappedMap::states), std::pair(kOverlayFile, &MappedMap::overlay),
    std::pair(kHostsFile, &MappedMap::hosts), std::pair(kTablesFile, &MappedMap::tables)};

// Opens the current map of `run_dir` into a new Map, which is MappedMap or derives from it.
template <typename Map>
Opened OpenMap(const std::filesystem::path& run_dir, std::unique_ptr<Map>& map) {
  // A listed file is missing if the writer has just replaced the map. The root has then changed
  // too.
  for (std::optional<std::uint64_t> tried;; tried = map->root_file.digest()) {
    map = std::make_unique<Map>();
    Opened opened = map->root_file.Open((run_dir / kRootFile).c_str());
    if (opened == Opened::kOk) opened = map->ReadRoot();
    if (opened != Opened::kOk) return opened;
    opened = map->OpenListedFiles(run_dir);
    if (opened != Opened::kMissing) return opened;
    if (tried == map->root_file.digest()) return Opened::kDamaged;
  }
}

const char* Describe(Opened opened);  // A sentence for the user.

// The values of mapc_port_state, mapc_host_state and the peers' host table.
inline constexpr std::uint8_t kPortDown = 1, kPortActive = 4;
inline constexpr std::uint32_t kHostUnknown = 0, kHostUp = 1, kHostDown = 2, kHostDrained = 3;

// The functions below return nothing if the file is damaged. `port` is an index into kPorts.

// Reads from a section that an older daemon's file may lack. The record then has its defaults.
template <typename Record>
std::optional<Record> ReadIfAny(const MappedFile& file, Kind kind, std::uint64_t index) {
  return file.Count(kind) == 0 ? Record{} : file.Read<Record>(kind, index);
}

inline std::optional<std::uint8_t> StateOf(const MappedMap& map, std::uint32_t port) {
  return map.states.Read<std::uint8_t>(Kind::kPortStates, port);
}

inline std::optional<PortDetail> DetailOf(const MappedMap& map, std::uint32_t port) {
  return ReadIfAny<PortDetail>(map.hosts, Kind::kPortDetails, port);
}

inline std::optional<bool> IsDrained(const MappedMap& map, std::uint32_t port) {
  const auto found = map.states.Search(Kind::kDrainedPorts, port);
  return found ? std::optional(found != kNone) : std::nullopt;
}

std::optional<std::uint32_t> HostStateOf(const MappedMap& map, const Host& host);

}  // namespace mapperd::layout
