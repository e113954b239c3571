// Chooses among the legal shortest routes, so that flows to different hosts seldom share a link.
#pragma once

#include <vector>

#include "core/routing/shortest_paths.h"
#include "core/routing/tree.h"
#include "core/util/parallel.h"

namespace mapperd::routing {

// The entries for one address of a host, while they are being made.
struct Draft {
  Target target;
  std::uint32_t index = 0;  // Its number in the intact tree.
  Entries entries;
};

// Gives every draft the intact tree's routes where they exist, and spreads the rest by load.
// Returns whether any had to be. Drafts for one switch stand together, here and below.
bool FollowTree(const Graph& graph, const Ranks& ranks, const IntactTree& tree,
                std::span<Draft> drafts, ParallelFor parallel);

// Routes each draft in turn where the others load the links least, `passes` times over. Drafts may
// come with entries or without.
void SpreadByLoad(const Graph& graph, const Ranks& ranks, std::span<Draft> drafts, int passes);

// Entries for a destination whose load does not count. At each switch they take the choice that
// comes `turn` places after that of `base`, or one scattered by `turn` if there is no base.
Entries Rotate(const Graph& graph, const Ranks& ranks, const Choices& choices, Target target,
               const Entries* base, std::uint32_t turn);

}  // namespace mapperd::routing
