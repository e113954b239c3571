// Encodes and decodes directed-route subnet management packets (SMPs; IBA volume 1, chapter 14).
// Callers see only host byte order.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "core/fabric/paths.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

enum class Attribute : std::uint16_t {
  kNodeDescription = 0x10,
  kNodeInfo = 0x11,
  kSwitchInfo = 0x12,
  kPortInfo = 0x15,
  kPartitionTable = 0x16,
  kSlToVlTable = 0x17,
  kLinearForwardingTable = 0x19,
  kSmInfo = 0x20,
  kMellanoxAdaptiveRouting = 0xff20,
  kMellanoxPortInfo = 0xff90,
};

using Payload = std::array<std::uint8_t, 64>;

// Encodes a SubnGet. There is deliberately no way to encode a SubnSet.
Datagram EncodeGet(std::uint32_t id, const DirectedRoute& route, Attribute attribute,
                   std::uint32_t modifier, std::uint64_t m_key);

// WithId(), IsResponse() and DecodeResponse() work on MADs of every management class. The id is the
// lower half of the transaction ID.
Datagram WithId(Datagram request, std::uint32_t id);
bool IsResponse(const Datagram& datagram);
struct MadResponse {
  enum class Status : std::uint8_t { kAnswered, kRefused, kBusy, kRedirected };
  std::uint32_t id = 0;
  Status status = Status::kAnswered;
  Payload payload{};
};
MadResponse DecodeResponse(const Datagram& datagram);

struct NodeInfo {
  Guid guid{};
  NodeKind kind = NodeKind::kAdapter;
  int ports = 0;
  Guid system_image{};
  std::uint32_t vendor_id = 0;
  std::uint16_t device_id = 0;
  Guid port_guid{};
  PortNum entry{};  // LocalPortNum: the port through which the SMP entered the node.
};
// Returns nothing if the fields are impossible, such as a zero GUID.
std::optional<NodeInfo> DecodeNodeInfo(Payload payload);
inline bool IsNodeInfoOf(const Payload& payload, Guid node) {
  const std::optional<NodeInfo> info = DecodeNodeInfo(payload);
  return info && info->guid == node;
}

// A port's membership of the default partition. Two limited members cannot talk to each other.
struct DefaultPartitionKey {
  std::uint16_t key_index = 0;
  bool is_full = false;
};
// Decodes the first block of a P_KeyTable. If the block has neither the full nor the limited
// default key, the result is a limited member at index 0.
DefaultPartitionKey DecodeDefaultPartitionKey(const Payload& block);

// Which of PortInfo's speed fields are valid, according to the capability masks. A switch reports
// its masks on port 0, for all its ports.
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
  // The fields below are valid on end ports only.
  std::uint16_t mtu_capacity = 0;
  Lid lid{};
  std::uint8_t lmc = 0;
  Lid master_lid{};
  std::uint8_t master_service_level = 0;
  bool runs_manager = false;
  bool virtual_ports = false;  // The port can have virtual ports, as for SR-IOV.
};
PortInfo DecodePortInfo(Payload payload, SpeedFields fields);
// Returns the time that PortInfo's RespTimeValue stands for. Only an end port has one.
std::optional<Clock::duration> DecodeResponseTime(Payload port_info);

// SMSupportsExtendedSpeeds, in PortInfo's attribute modifier. A port may leave out its extended
// speed unless this is set. Set it only for a port that has SpeedFields::extended.
inline constexpr std::uint32_t kAsksForExtendedSpeeds = 1U << 31;

// Whether the device is known to have kMellanoxPortInfo, the attribute that tells FDR10 from QDR.
bool MayRunFdr10(const Node& node);
bool DecodeIsFdr10(Payload mellanox_port_info);

// Whether the node is a switch that may have kMellanoxAdaptiveRouting.
bool MayRouteAdaptively(const Node& node);
bool DecodeIsAdaptive(const Payload& adaptive_routing);
// Whether the switch refuses an LFT Set rather than turn adaptive routing off.
bool DecodeRejectsLftWrites(const Payload& adaptive_routing);

struct SwitchInfo {
  int top_lid = 0;  // LinearFDBTop.
  bool port_state_change = false;
  bool enhanced_port0 = false;
};
SwitchInfo DecodeSwitchInfo(Payload payload);

SubnetManager DecodeSmInfo(Payload payload, Guid port);
// Returns SMInfo's ActCount, or nothing unless the reply is from a master SM at `port`.
std::optional<std::uint32_t> DecodeActivity(Payload sm_info, Guid port);
std::string DecodeDescription(const Payload& payload);

}  // namespace mapperd
