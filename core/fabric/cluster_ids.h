// The identifiers that nodes use among themselves.
#pragma once

#include <array>
#include <cstdint>

namespace mapperd {

// What a credential allows. An agent reads, relays and reports; a candidate may also lead and
// administer.
enum class Role : std::uint8_t { kAgent, kCandidate };

enum class ConnectionId : std::uint64_t {
};  // One connection of this process. Never zero, never reused.
enum class MemberId : std::uint64_t {};  // One run of one daemon, chosen at random.

using Digest = std::array<std::uint8_t, 32>;  // SHA-256. Names an edition of a map.

}  // namespace mapperd
