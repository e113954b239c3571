#include "core/install/plugin_state.h"

#include <algorithm>

namespace mapperd::install {

bool IsOurs(const PluginState& plugin, const Map* map) {
  const EndPort* end = map != nullptr ? map->fabric.FindEndPort(plugin.port) : nullptr;
  return end != nullptr && end->present;
}

bool IsOfAnotherSubnet(const PluginState& plugin, const Map* map) {
  return map != nullptr && !map->fabric.nodes().empty() &&
         map->fabric.FindEndPort(plugin.port) == nullptr;
}

// A failed master may still be connected. The master with the newest LFT snapshot counts.
const PluginState* FindMaster(std::span<const PluginState> plugins, const Map* map) {
  const auto since = [](const PluginState& plugin) {
    return plugin.snapshot ? plugin.snapshot->id : 0;
  };
  const PluginState* master = nullptr;
  for (const PluginState& plugin : plugins) {
    if (!plugin.is_master || !IsOurs(plugin, map)) continue;
    if (master == nullptr || since(plugin) > since(*master)) master = &plugin;
  }
  return master;
}

bool HasLocalMaster(std::span<const PluginState> plugins, const Map* map) {
  return std::ranges::any_of(plugins, [&](const PluginState& plugin) {
    return plugin.is_master && !IsOfAnotherSubnet(plugin, map);
  });
}

}  // namespace mapperd::install
