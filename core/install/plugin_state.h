// The connected OpenSM plug-ins. One may be the master SM's. Others may belong to a standby SM, or
// to an SM of another subnet that runs on the same node. Every function is pure. In each, `map`
// defines our subnet, and is null while the daemon has no map.
#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"
#include "core/install/install_request.h"

namespace mapperd::install {

enum class PluginId : std::uint64_t {};  // Names one connection, and is never used again.

struct PluginState {
  PluginId id{};
  Guid port{};  // Its SM's port.
  bool is_master = false;
  absl::Status fault;  // Why the plug-in refuses to write, if it does.
  std::vector<std::string> overrides;
  std::vector<PortId> held;  // The ends of the links that it keeps in Init.
  // Null until the plug-in has read the LFTs. Each wave changes the routes, and keeps the id.
  std::shared_ptr<const LftSnapshot> snapshot;
};

// Whether the plug-in's port is present in the map.
bool IsOurs(const PluginState& plugin, const Map* map);
// Whether the map has nodes, and does not even remember the plug-in's port.
bool IsOfAnotherSubnet(const PluginState& plugin, const Map* map);

// The plug-in of this subnet's master SM, or null.
const PluginState* FindMaster(std::span<const PluginState> plugins, const Map* map);
// Unlike FindMaster(), this also counts a master whose port the map only remembers. While there is
// no map, any master counts.
bool HasLocalMaster(std::span<const PluginState> plugins, const Map* map);

}  // namespace mapperd::install
