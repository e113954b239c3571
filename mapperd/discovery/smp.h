// Directed-route subnet management packets (IBA volume 1, chapter 14). Byte order stops here.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/fabric/fabric.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

// The port by which a packet leaves each node, from ours on. Empty for our own node.
using DirectedRoute = std::vector<PortNum>;
inline constexpr std::size_t kMaxDirectedHops = 63;

enum class Attribute : std::uint16_t {
  kNodeDescription = 0x10,
  kNodeInfo = 0x11,
  kSwitchInfo = 0x12,
  kPortInfo = 0x15,
  kPartitionTable = 0x16,
  kLinearForwardingTable = 0x19,
  kSmInfo = 0x20,
  kMellanoxAdaptiveRouting = 0xff20,
  kMellanoxPortInfo = 0xff90,
};

using Payload = std::array<std::uint8_t, 64>;

// A Get is the only request that can be made.
Datagram EncodeGet(std::uint32_t id, const DirectedRoute& route, Attribute attribute,
                   std::uint32_t modifier, std::uint64_t m_key);

// These three serve every management class.
Datagram WithId(Datagram request, std::uint32_t id);
bool IsResponse(const Datagram& datagram);
struct Response {
  enum class Outcome : std::uint8_t { kAnswered, kRefused, kBusy };
  std::uint32_t id = 0;
  Outcome outcome = Outcome::kAnswered;
  Payload payload{};
};
Response DecodeResponse(const Datagram& datagram);

struct NodeInfo {
  Guid guid{};
  NodeKind kind = NodeKind::kAdapter;
  int ports = 0;
  Guid system_image{};
  std::uint32_t vendor_id = 0;
  std::uint16_t device_id = 0;
  Guid port_guid{};
  PortNum entry{};  // The port by which the request came in.
};
// Empty if the fields describe no possible node.
std::optional<NodeInfo> DecodeNodeInfo(Payload payload);

// A port's place in the default partition. Two limited members cannot talk to each other.
struct Membership {
  std::uint16_t key_index = 0;
  bool is_full = false;
};
// From the first block of its P_KeyTable. If it holds neither key, as if index 0 were limited.
Membership DecodeMembership(const Payload& block);

// Which of PortInfo's speed fields are valid. A switch gives this for all its ports on port 0.
struct SpeedFields {
  bool extended = true;  // FDR to NDR.
  bool beyond_ndr = false;
};
SpeedFields DecodeSpeedFields(Payload port_info);

struct PortInfo {
  PortState state = PortState::kDown;
  std::uint8_t lanes = 0;
  Speed speed = Speed::kUnknown;  // FDR10 shows as QDR.
  std::uint16_t mtu = 0;
  // The rest is valid on end ports only.
  std::uint16_t mtu_capacity = 0;
  Lid lid{};
  std::uint8_t lmc = 0;
  Lid master_lid{};
  std::uint8_t master_service_level = 0;
  bool runs_manager = false;
};
PortInfo DecodePortInfo(Payload payload, SpeedFields fields);

// True for the devices that can tell FDR10 from QDR, by kMellanoxPortInfo.
bool MayRunFdr10(const Node& node);
bool DecodeIsFdr10(Payload mellanox_port_info);

// True for the switches that may have kMellanoxAdaptiveRouting.
bool MayRouteAdaptively(const Node& node);
bool DecodeIsAdaptive(const Payload& adaptive_routing);

struct SwitchInfo {
  int top_lid = 0;  // LinearFDBTop.
  bool port_state_change = false;
  bool enhanced_port0 = false;
};
SwitchInfo DecodeSwitchInfo(Payload payload);

SubnetManager DecodeSmInfo(Payload payload, Guid port);
// SMInfo's ActCount. Empty unless the answer is that of the master at `port`.
std::optional<std::uint32_t> DecodeActivity(Payload sm_info, Guid port);
std::string DecodeDescription(const Payload& payload);

}  // namespace mapperd
