#include "mapperd/discovery/gmp.h"

#include <endian.h>
#include <infiniband/mad.h>
#include <infiniband/umad_sa.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace mapperd {
namespace {

constexpr std::uint16_t kPortCounters = 0x12;

// The InformInfo attribute, for whose fields libibmad has no names. Fields wider than a byte are
// big-endian, and a field of all ones is a wildcard.
struct [[gnu::packed]] InformInfo {
  std::array<std::uint8_t, 16> issuer_gid{};
  std::uint16_t first_lid = 0xffff;
  std::uint16_t last_lid = 0;
  std::uint16_t reserved = 0;
  std::uint8_t is_generic = 1;
  std::uint8_t subscribe = 0;
  std::uint16_t type = 0xffff;
  std::uint16_t trap = 0;
  // QPN and RespTimeValue. To unsubscribe, the QPN must be that of the queue pair that subscribed.
  // The response time is 4 us times 2^18, or about a second.
  std::uint32_t queue_pair_and_response_time = htobe32(1U << 8 | 18);
  std::uint32_t producer = htobe32(0xffffff);
};
static_assert(sizeof(InformInfo) == 36);

// Traps 64 and 65 carry a GID. This is the offset of its second half, the port's GUID.
constexpr std::size_t kNoticePortGuid = 24;

}  // namespace

Datagram EncodeCountersGet(PortNum port) {
  const umad_packet packet{.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                                       .mgmt_class = UMAD_CLASS_PERF_MGMT,
                                       .class_version = 1,
                                       .method = UMAD_METHOD_GET,
                                       .attr_id = htobe16(kPortCounters)}};
  auto datagram = std::bit_cast<Datagram>(packet);
  mad_set_field(datagram.data(), IB_PC_DATA_OFFS, IB_PC_PORT_SELECT_F, Raw(port));
  return datagram;
}

std::optional<PortCounters> DecodeCounters(Payload payload, PortNum port) {
  const auto field = [&](MAD_FIELDS name) {
    return static_cast<std::uint16_t>(mad_get_field(payload.data(), 0, name));
  };
  if (field(IB_PC_PORT_SELECT_F) != Raw(port)) return std::nullopt;
  return PortCounters{
      .errors = {field(IB_PC_ERR_SYM_F), field(IB_PC_LINK_RECOVERS_F), field(IB_PC_ERR_RCV_F),
                 field(IB_PC_ERR_LOCALINTEG_F), field(IB_PC_ERR_EXCESS_OVR_F),
                 field(IB_PC_XMT_DISCARDS_F), field(IB_PC_VL15_DROPPED_F)},
      .link_downed = static_cast<std::uint8_t>(field(IB_PC_LINK_DOWNED_F))};
}

std::optional<MadAddress> DecodeRedirection(Payload class_port_info, const MadAddress& asked) {
  constexpr std::uint32_t kDefaultPartition = 0x7fff;
  const auto field = [&](MAD_FIELDS name) {
    return mad_get_field(class_port_info.data(), 0, name);
  };
  const auto lid = static_cast<Lid>(field(IB_CPI_REDIRECT_LID_F));
  const std::uint32_t partition = field(IB_CPI_REDIRECT_PKEY_F) & kDefaultPartition;
  if (!IsUnicast(lid) || (partition != kDefaultPartition && partition != 0)) return std::nullopt;
  return MadAddress{.lid = lid,
                    .service_level = static_cast<std::uint8_t>(field(IB_CPI_REDIRECT_SL_F)),
                    .queue_pair = field(IB_CPI_REDIRECT_QP_F),
                    .key_index = asked.key_index,
                    .queue_key = field(IB_CPI_REDIRECT_QKEY_F)};
}

// No SM_Key is sent, since only a subscription to the security traps needs one.
Datagram EncodeSubscription(Notice::Kind kind, bool subscribe) {
  umad_sa_packet packet{.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                                    .mgmt_class = UMAD_CLASS_SUBN_ADM,
                                    .class_version = UMAD_SA_CLASS_VERSION,
                                    .method = UMAD_METHOD_SET,
                                    .attr_id = htobe16(UMAD_ATTR_INFORM_INFO)}};
  const InformInfo info{.subscribe = subscribe, .trap = htobe16(Raw(kind))};
  std::memcpy(packet.data, &info, sizeof info);
  return std::bit_cast<Datagram>(packet);
}

bool IsReport(const Datagram& datagram) {
  const umad_hdr header = std::bit_cast<umad_packet>(datagram).mad_hdr;
  return header.mgmt_class == UMAD_CLASS_SUBN_ADM && header.method == UMAD_METHOD_REPORT &&
         be16toh(header.attr_id) == UMAD_ATTR_NOTICE;
}

std::optional<Notice> DecodeReport(const Datagram& report) {
  auto packet = std::bit_cast<umad_sa_packet>(report);
  const auto field = [&](MAD_FIELDS name) { return mad_get_field(packet.data, 0, name); };
  const auto kind = static_cast<Notice::Kind>(field(IB_NOTICE_TRAP_NUMBER_F));
  if (field(IB_NOTICE_IS_GENERIC_F) == 0 || std::ranges::count(Notice::kKinds, kind) == 0) {
    return std::nullopt;
  }
  if (kind != Notice::Kind::kPortArrived && kind != Notice::Kind::kPortLeft) {
    return Notice{.kind = kind, .lid = static_cast<Lid>(field(IB_NOTICE_ISSUER_LID_F))};
  }
  std::uint64_t guid = 0;
  std::memcpy(&guid, packet.data + kNoticePortGuid, sizeof guid);
  return Notice{.kind = kind, .port = Guid{be64toh(guid)}};
}

Datagram EncodeReportResponse(const Datagram& report) {
  auto packet = std::bit_cast<umad_sa_packet>(report);
  packet.mad_hdr.method = UMAD_METHOD_REPORT_RESP;
  packet.mad_hdr.status = 0;
  packet.rmpp_hdr = {};
  std::ranges::fill(packet.sm_key, 0);
  return std::bit_cast<Datagram>(packet);
}

}  // namespace mapperd
