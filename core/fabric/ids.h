// The identifiers that all of mapperd shares. Each has its own type, so they cannot be mixed up.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

namespace mapperd {

enum class Guid : std::uint64_t {};    // Survives a reboot: key stored state by this.
enum class Lid : std::uint16_t {};     // Assigned by the subnet manager, and may change.
enum class PortNum : std::uint8_t {};  // Port 0 is a switch's management port.
enum class Epoch : std::uint64_t {};   // Counts committed maps from 1.

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

template <typename Id>
constexpr auto Raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

inline constexpr int kMaxLid = 0xbfff;  // The last unicast LID: 49,151.
inline constexpr std::uint16_t kPermissiveLid = 0xffff;
inline constexpr int kMaxPorts = 254;
inline constexpr int kLidsPerBlock = 64;  // An LFT is read and written in blocks.

constexpr bool IsUnicast(Lid lid) { return Raw(lid) >= 1 && Raw(lid) <= kMaxLid; }

// "0x0002c90300080e85".
std::string ToString(Guid guid);

// One port of one node.
struct PortId {
  Guid node{};
  PortNum port{};

  friend auto operator<=>(const PortId&, const PortId&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const PortId& id) {
    return H::combine(std::move(state), id.node, id.port);
  }
};

}  // namespace mapperd
