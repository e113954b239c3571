// Balances the load: chooses among the legal shortest paths, so that flows to different hosts
// seldom share a link.
#pragma once

#include <vector>

#include "core/routing/fat_tree.h"
#include "core/routing/shortest_paths.h"
#include "core/util/parallel.h"

namespace mapperd::routing {

// The column for one host's first LID, while it is being computed. In any span of these, the
// columns of one leaf must be adjacent.
struct HostColumn {
  Target target;
  std::uint32_t index = 0;  // The host's D-mod-k index.
  Entries entries;
};

// Gives every column the D-mod-k routes of the intact tree where they exist, and spreads the other
// routes by load. Returns whether any host route had to differ from its D-mod-k route.
bool RouteDModK(const Graph& graph, const Ranks& ranks, const IntactTree& tree,
                std::span<HostColumn> columns, ParallelFor parallel);

// Routes each column in turn over the links that the other columns load least, and repeats that
// `passes` times. The columns may start with entries or empty.
void SpreadByLoad(const Graph& graph, const Ranks& ranks, std::span<HostColumn> columns,
                  int passes);

// Returns the entries for a destination whose load is not counted, such as a switch or a host's
// extra LID. Each switch takes the next hop that comes `offset` places after its entry in `base`.
// With no `base`, it takes a next hop chosen by a hash of `offset`.
Entries RotatedEntries(const Graph& graph, const Ranks& ranks, const ShortestPaths& choices,
                       Target target, const Entries* base, std::uint32_t offset);

}  // namespace mapperd::routing
