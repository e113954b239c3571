// The wording of the installer's problems and notes. Every function is pure.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/fabric/problem.h"
#include "core/install/plugin_state.h"

namespace mapperd::install {

Problem NotInstalled(std::string_view why);
Problem ProblemOfFailedWrites(const Fabric& fabric, std::span<const Guid> switches);
// For when none of `plugins` is the master SM's. Empty if another problem covers that, or if the
// map is about to change.
std::optional<Problem> ProblemOfNoPlugin(const Fabric& fabric, std::span<const PluginState> plugins,
                                         std::string_view socket_path);
Problem ProblemOfAnotherSubnet(const PluginState& plugin);

// Why a map whose waves have all been written is still not installed.
std::string WhyNotInSync(const Fabric& fabric, const PluginState& master);
std::string NoteOfDrift(const Map& map, std::span<const Guid> switches, std::uint64_t blocks);

}  // namespace mapperd::install
