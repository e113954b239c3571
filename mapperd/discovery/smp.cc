#include "mapperd/discovery/smp.h"

#include <endian.h>
#include <infiniband/mad.h>
#include <infiniband/umad_sm.h>

#include <algorithm>
#include <bit>

namespace mapperd {
namespace {

// Bits of CapabilityMask and CapabilityMask2.
constexpr std::uint32_t kIsSm = 1U << 1;
constexpr std::uint32_t kIsExtendedSpeedsSupported = 1U << 14;
constexpr std::uint32_t kIsCapabilityMask2Supported = 1U << 15;
constexpr std::uint32_t kIsVirtualizationSupported = 1U << 2;
constexpr std::uint32_t kIsExtendedSpeeds2Supported = 1U << 11;

std::uint32_t Field(Payload& payload, MAD_FIELDS field) {
  return mad_get_field(payload.data(), 0, field);
}

Guid GuidField(Payload& payload, MAD_FIELDS field) {
  return Guid{mad_get_field64(payload.data(), 0, field)};
}

Lid LidField(Payload& payload, MAD_FIELDS field) {
  const auto lid = static_cast<Lid>(Field(payload, field));
  return IsUnicast(lid) ? lid : Lid{};
}

std::uint16_t MtuField(Payload& payload, MAD_FIELDS field) {
  const std::uint32_t code = Field(payload, field);
  return code >= 1 && code <= 5 ? 128 << code : 0;
}

// Decodes a width or a speed, whose code has exactly one bit set. Any other code gives zero, which
// means unknown.
template <typename T, std::size_t N>
T ByBit(std::uint32_t code, const std::array<T, N>& values) {
  return std::has_single_bit(code) && code < 1U << N ? values[std::countr_zero(code)] : T{};
}

bool HasCapability2(Payload& port_info, std::uint32_t bit) {
  return (Field(port_info, IB_PORT_CAPMASK_F) & kIsCapabilityMask2Supported) != 0 &&
         (Field(port_info, IB_PORT_CAPMASK2_F) & bit) != 0;
}

Speed ActiveSpeed(Payload& payload, SpeedFields fields) {
  // Bits 449 and 450 are LinkSpeedExtActive2, for which this libibmad has no name.
  if (fields.beyond_ndr && (payload[56] & 0x60) != 0) return Speed::kUnknown;
  if (const std::uint32_t code = Field(payload, IB_PORT_LINK_SPEED_EXT_ACTIVE_F);
      fields.extended && code != 0) {
    return ByBit(code, std::array{Speed::kFdr, Speed::kEdr, Speed::kHdr, Speed::kNdr});
  }
  return ByBit(Field(payload, IB_PORT_LINK_SPEED_ACTIVE_F),
               std::array{Speed::kSdr, Speed::kDdr, Speed::kQdr});
}

}  // namespace

Datagram EncodeGet(std::uint32_t id, const DirectedRoute& route, Attribute attribute,
                   std::uint32_t modifier, std::uint64_t m_key) {
  umad_smp smp{.base_version = UMAD_BASE_VERSION,
               .mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
               .class_version = 1,
               .method = UMAD_METHOD_GET,
               .hop_cnt = static_cast<std::uint8_t>(route.size()),
               .tid = htobe64(id),
               .attr_id = htobe16(Raw(attribute)),
               .attr_mod = htobe32(modifier),
               .mkey = htobe64(m_key),
               .dr_slid = kPermissiveLid,
               .dr_dlid = kPermissiveLid};
  std::ranges::transform(route, smp.initial_path + 1, Raw<PortNum>);
  return std::bit_cast<Datagram>(smp);
}

Datagram WithId(Datagram request, std::uint32_t id) {
  mad_set_field64(request.data(), 0, IB_MAD_TRID_F, id);
  return request;
}

bool IsResponse(const Datagram& datagram) {
  return (std::bit_cast<umad_smp>(datagram).method & UMAD_METHOD_RESP_MASK) != 0;
}

MadResponse DecodeResponse(const Datagram& datagram) {
  const auto smp = std::bit_cast<umad_smp>(datagram);
  const int status = be16toh(smp.status) & ~UMAD_SMP_DIRECTION;
  return {.id = static_cast<std::uint32_t>(be64toh(smp.tid)),  // The kernel owns the upper half.
          .status = (status & UMAD_STATUS_BUSY) != 0 ? MadResponse::Status::kBusy
                    : status == UMAD_STATUS_REDIRECT ? MadResponse::Status::kRedirected
                    : status != 0                    ? MadResponse::Status::kRefused
                                                     : MadResponse::Status::kAnswered,
          .payload = std::to_array(smp.data)};
}

std::optional<NodeInfo> DecodeNodeInfo(Payload payload) {
  const std::uint32_t type = Field(payload, IB_NODE_TYPE_F);
  const NodeInfo info{.guid = GuidField(payload, IB_NODE_GUID_F),
                      .kind = type == IB_NODE_SWITCH   ? NodeKind::kSwitch
                              : type == IB_NODE_ROUTER ? NodeKind::kRouter
                                                       : NodeKind::kAdapter,
                      .ports = static_cast<int>(Field(payload, IB_NODE_NPORTS_F)),
                      .system_image = GuidField(payload, IB_NODE_SYSTEM_GUID_F),
                      .vendor_id = Field(payload, IB_NODE_VENDORID_F),
                      .device_id = static_cast<std::uint16_t>(Field(payload, IB_NODE_DEVID_F)),
                      .port_guid = GuidField(payload, IB_NODE_PORT_GUID_F),
                      .entry = static_cast<PortNum>(Field(payload, IB_NODE_LOCAL_PORT_F))};
  const bool possible = type >= IB_NODE_CA && type <= IB_NODE_ROUTER && info.guid != Guid{} &&
                        info.ports >= 1 && info.ports <= kMaxPorts &&
                        Raw(info.entry) <= info.ports &&
                        (info.entry != PortNum{0} || type == IB_NODE_SWITCH);
  return possible ? std::optional(info) : std::nullopt;
}

DefaultPartitionKey DecodeDefaultPartitionKey(const Payload& block) {
  constexpr int kFull = 0xffff;
  constexpr int kLimited = 0x7fff;
  for (const int key : {kFull, kLimited}) {
    for (std::size_t at = 0; at < block.size(); at += 2) {
      if ((block[at] << 8 | block[at + 1]) != key) continue;
      return {static_cast<std::uint16_t>(at / 2), key == kFull};
    }
  }
  return {};
}

SpeedFields DecodeSpeedFields(Payload port_info) {
  return {.extended = (Field(port_info, IB_PORT_CAPMASK_F) & kIsExtendedSpeedsSupported) != 0,
          .beyond_ndr = HasCapability2(port_info, kIsExtendedSpeeds2Supported)};
}

PortInfo DecodePortInfo(Payload payload, SpeedFields fields) {
  // The codes run from 1 (Down) to 4 (Active). Linux knows a fifth code, for an Active link that is
  // recovering.
  const std::uint32_t state = std::clamp(Field(payload, IB_PORT_STATE_F), 1U, 4U);
  return {.state = static_cast<PortState>(state - 1),
          .lanes = ByBit(Field(payload, IB_PORT_LINK_WIDTH_ACTIVE_F),
                         std::array<std::uint8_t, 5>{1, 4, 8, 12, 2}),
          .speed = ActiveSpeed(payload, fields),
          .mtu = MtuField(payload, IB_PORT_NEIGHBOR_MTU_F),
          .mtu_capacity = MtuField(payload, IB_PORT_MTU_CAP_F),
          .lid = LidField(payload, IB_PORT_LID_F),
          .lmc = static_cast<std::uint8_t>(Field(payload, IB_PORT_LMC_F)),
          .master_lid = LidField(payload, IB_PORT_SMLID_F),
          .master_service_level = static_cast<std::uint8_t>(Field(payload, IB_PORT_SMSL_F)),
          .runs_manager = (Field(payload, IB_PORT_CAPMASK_F) & kIsSm) != 0,
          .virtual_ports = HasCapability2(payload, kIsVirtualizationSupported)};
}

std::optional<Clock::duration> DecodeResponseTime(Payload port_info) {
  const std::uint32_t exponent = Field(port_info, IB_PORT_RESP_TIME_VAL_F);  // Five bits.
  if (exponent == 0) return std::nullopt;
  return std::chrono::nanoseconds(std::int64_t{4096} << exponent);
}

// The attribute ID is in the vendor-specific range, so only devices known to have it are asked.
bool MayRunFdr10(const Node& node) {
  const auto among = [&](int first, int last) {
    return node.device_id >= first && node.device_id <= last;
  };
  constexpr std::uint32_t kBull = 0x119f;
  return among(0x1003, 0x101b) ||  // ConnectX-3 to ConnectX-6.
         among(0xa2d2, 0xa2d2) ||  // BlueField.
         among(0xc738, 0xd2f0) ||  // SwitchX to Quantum.
         (node.vendor_id == kBull && among(0x1b00, 0x1bff));
}

bool DecodeIsFdr10(Payload mellanox_port_info) {
  return (Field(mellanox_port_info, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F) & 1) != 0;
}

bool MayRouteAdaptively(const Node& node) {
  constexpr std::uint32_t kMellanox = 0x2c9;
  // The first chip with adaptive routing. Later chips have higher ids.
  constexpr std::uint16_t kInfiniScale4 = 0xbd36;
  return node.IsSwitch() &&
         (MayRunFdr10(node) || (node.vendor_id == kMellanox && node.device_id >= kInfiniScale4));
}

// Fallback routing counts as adaptive, because it also departs from the LFT when a link fails.
bool DecodeIsAdaptive(const Payload& adaptive_routing) {
  constexpr std::uint8_t kEnabled = 1U << 0;  // Bits of the first word, which is big-endian.
  constexpr std::uint8_t kFallbackEnabled = 1U << 4;
  return (adaptive_routing[3] & (kEnabled | kFallbackEnabled)) != 0;
}

bool DecodeRejectsLftWrites(const Payload& adaptive_routing) {
  constexpr std::uint8_t kNoFallback = 1U << 0;  // Bit 24 of the first word.
  return DecodeIsAdaptive(adaptive_routing) && (adaptive_routing[0] & kNoFallback) != 0;
}

SwitchInfo DecodeSwitchInfo(Payload payload) {
  return {.top_lid = std::min(static_cast<int>(Field(payload, IB_SW_LINEAR_FDB_TOP_F)), kMaxLid),
          .port_state_change = Field(payload, IB_SW_STATE_CHANGE_F) != 0,
          .enhanced_port0 = Field(payload, IB_SW_ENHANCED_PORT0_F) != 0};
}

SubnetManager DecodeSmInfo(Payload payload, Guid port) {
  using State = SubnetManager::State;
  const std::uint32_t state = Field(payload, IB_SMINFO_STATE_F);
  return {.port = port,
          .state = state <= Raw(State::kMaster) ? static_cast<State>(state) : State::kNotActive,
          .priority = static_cast<std::uint8_t>(Field(payload, IB_SMINFO_PRIO_F))};
}

std::optional<std::uint32_t> DecodeActivity(Payload sm_info, Guid port) {
  if (GuidField(sm_info, IB_SMINFO_GUID_F) != port ||
      DecodeSmInfo(sm_info, port).state != SubnetManager::State::kMaster) {
    return std::nullopt;
  }
  return Field(sm_info, IB_SMINFO_ACT_F);
}

std::string DecodeDescription(const Payload& payload) {
  return {payload.begin(), std::ranges::find(payload, 0)};
}

}  // namespace mapperd
