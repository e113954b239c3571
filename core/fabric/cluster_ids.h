// The identifiers that daemons use among themselves.
#pragma once

#include <array>
#include <cstdint>

namespace mapperd {

// What a credential allows. An agent reads, relays and reports; a candidate may also lead and
// administer.
enum class Role : std::uint8_t { kAgent, kCandidate };

// One connection of this process. Never zero, and never reused.
enum class ConnectionId : std::uint64_t {};
enum class MemberId : std::uint64_t {};  // One run of one daemon, chosen at random.

using Digest = std::array<std::uint8_t, 32>;  // SHA-256. Identifies a map file set.

}  // namespace mapperd
