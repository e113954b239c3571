// Judges a fabric by what the diagnostic tools read from its switches, and not by mapperd's maps.
// Each Find function returns the broken promise in words, or nothing.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "core/fabric/map.h"
#include "tests/support/mfts.h"
#include "tools/sim/simulator.h"

namespace mapperd::test {

// What carries traffic at one moment: the Active links, and the LFTs.
struct ReadBack {
  Fabric fabric;
  Routes routes;
  bool is_all_active = false;  // No link is up and yet to become Active.
};

// Reads the part that `adapter` can reach, whose cables must not change meanwhile. Returns nothing
// if a tool fails, or if an LFT was written during the reading, which could then show a loop that
// never existed. A replacement appears under the GUID that `first_guids` gives for it.
std::optional<ReadBack> ReadSwitches(Simulator& simulator, Guid adapter,
                                     const std::map<Guid, Guid>& first_guids);

std::optional<std::string> FindLoop(const ReadBack& now);
std::optional<std::string> FindUndelivered(const ReadBack& now);
// `ports` are the switch ports that the multicast tables have for one group. The group must connect
// every host among them, and close no credit loop together with the LFTs.
std::optional<std::string> FindUnsafeGroup(const ReadBack& now, const GroupPorts& ports);
// For two settled states with no new cable between them, and the epochs that led from one to the
// other. If no cable went either, no epoch may have moved a route. `has_cut` says that a cable was
// cut meanwhile, possibly in a part of a split fabric that these states do not show.
std::optional<std::string> FindUncountedMoves(const ReadBack& before, const ReadBack& after,
                                              std::span<const EpochRecord> epochs,
                                              bool has_cut = false);
// `status` is what mapctl status shows. It may excuse the routes, by naming the command that
// brings them home.
std::optional<std::string> FindRoutesNotHome(const ReadBack& first, const ReadBack& healed,
                                             std::string_view status);

}  // namespace mapperd::test
