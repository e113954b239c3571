// The limits and timeouts of the agent tree.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "core/tree/messages.h"

namespace mapperd::tree {

inline constexpr Instant kNoTime = Instant::max();  // A timer that is not set.

inline constexpr std::size_t kFanOut = 8;  // The most agents that are children of one node.
// The largest subnet needs six levels. A node that finds itself deeper than this limit joins again.
// That also breaks a cycle of parents, in which the depths grow without end.
inline constexpr std::uint32_t kMaxDepth = 8;

// These limit what one child can make its parent store or forward. The parent ignores the rest of
// the child's subtree report.
inline constexpr std::size_t kMaxMembers = 1 << 15;
inline constexpr std::size_t kMaxKeptNodeReportBytes = 32 << 20;
inline constexpr std::size_t kMaxObjectionReasons = 64;

// Every wake-up of a daemon disturbs the jobs on its node, so an idle tree sends few heartbeats. A
// parent detects a dead child only when the child fails to answer a message.
inline constexpr std::chrono::seconds kHeartbeatInterval{15};
inline constexpr std::chrono::seconds kChildTimeout{2};    // For a child to answer a message.
inline constexpr std::chrono::seconds kParentTimeout{35};  // Two missed heartbeats, with a margin.
inline constexpr std::chrono::seconds kFetchTimeout{
    10};  // For a whole file set to arrive and be staged.

}  // namespace mapperd::tree
