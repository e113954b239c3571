// The limits and times of the tree. docs/cluster.md has the same for admins.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "core/tree/messages.h"

namespace mapperd::tree {

inline constexpr Instant kNoTime = Instant::max();

inline constexpr std::size_t kFanOut = 8;  // Children that are agents, of any one node.
// The largest subnet needs six levels. A node that finds itself deeper than this joins anew, which
// also breaks a ring, where depths grow for ever.
inline constexpr std::uint32_t kMaxDepth = 8;

// What one child can make its parent keep, or pass on. The rest of its roll is ignored.
inline constexpr std::size_t kMostMembers = 1 << 15;
inline constexpr std::size_t kMostKeptIntroBytes = 32 << 20;
inline constexpr std::size_t kMostReasons = 64;

// Every wake-up is felt by a job, so an idle tree speaks seldom. A fault is found when it matters:
// by the first message that a child does not answer.
inline constexpr std::chrono::seconds kBeat{15};
inline constexpr std::chrono::seconds kSilentChild{2};
inline constexpr std::chrono::seconds kSilentParent{35};
inline constexpr std::chrono::seconds kFetch{10};  // For a whole edition to arrive and be staged.

}  // namespace mapperd::tree
