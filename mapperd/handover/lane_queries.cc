#include "mapperd/handover/lane_queries.h"

#include <endian.h>
#include <infiniband/mad.h>
#include <infiniband/umad_sa.h>

#include <bit>

namespace mapperd {
namespace {

// SubnAdmGet(PathRecord) for one path between two LIDs (IBA volume 1, 15.2.5.16).
Datagram EncodePathQuery(LaneSource::Path path) {
  constexpr std::uint64_t kDlidSlidAndNumbPath = 1U << 4 | 1U << 5 | 1U << 12;
  umad_sa_packet packet{.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                                    .mgmt_class = UMAD_CLASS_SUBN_ADM,
                                    .class_version = UMAD_SA_CLASS_VERSION,
                                    .method = UMAD_METHOD_GET,
                                    .attr_id = htobe16(UMAD_SA_ATTR_PATH_REC)},
                        .comp_mask = htobe64(kDlidSlidAndNumbPath)};
  mad_set_field(packet.data, 0, IB_SA_PR_DLID_F, Raw(path.to));
  mad_set_field(packet.data, 0, IB_SA_PR_SLID_F, Raw(path.from));
  mad_set_field(packet.data, 0, IB_SA_PR_NPATH_F, 1);
  return std::bit_cast<Datagram>(packet);
}

std::uint8_t DecodeServiceLevel(const Payload& payload) {
  // The SL is the lower half of the record's byte 53. A payload starts 8 bytes into the SA's data.
  return payload[53 - 8] & 0xf;
}

// OperationalVLs codes 1, 2, 4, 8 and 15 data lanes as 1 to 5.
std::optional<int> DecodeOperationalLanes(Payload port_info) {
  const std::uint32_t code = mad_get_field(port_info.data(), 0, IB_PORT_OPER_VLS_F);
  if (code < 1 || code > 5) return std::nullopt;
  return std::min(1 << (code - 1), 15);
}

}  // namespace

std::vector<std::optional<std::uint8_t>> LaneQueries::ServiceLevels(std::span<const Path> paths) {
  std::vector<Datagram> queries(paths.size());
  std::ranges::transform(paths, queries.begin(), EncodePathQuery);
  std::vector<std::optional<std::uint8_t>> levels;
  for (const std::optional<Payload>& reply : monitor_.QuerySa(queries)) {
    levels.push_back(reply ? std::optional(DecodeServiceLevel(*reply)) : std::nullopt);
  }
  return levels;
}

void LaneQueries::ReadOperationalLanes(std::span<const Crossing> crossings) {
  std::set<PortId> ports;
  for (const Crossing& crossing : crossings) ports.insert({crossing.node, crossing.out});
  std::erase_if(ports, [&](PortId port) { return operational_lanes_.contains(port); });
  std::vector<AttributeQuery> queries;
  queries.reserve(ports.size());
  for (const PortId port : ports) {
    queries.push_back({port.node, Attribute::kPortInfo, Raw(port.port)});
  }
  auto port = ports.begin();
  for (const std::optional<Payload>& reply : monitor_.GetAttributes(queries)) {
    const std::optional<int> lanes = reply ? DecodeOperationalLanes(*reply) : std::nullopt;
    if (lanes) operational_lanes_[*port] = *lanes;
    ++port;
  }
}

std::vector<std::optional<LaneSource::LaneTable>> LaneQueries::LaneTables(
    std::span<const Crossing> crossings) {
  ReadOperationalLanes(crossings);
  std::vector<AttributeQuery> queries;
  queries.reserve(crossings.size());
  for (const auto& [node, in, out] : crossings) {
    queries.push_back(
        {node, Attribute::kSlToVlTable, static_cast<std::uint32_t>(Raw(in) << 8 | Raw(out))});
  }
  const std::vector<std::optional<Payload>> replies = monitor_.GetAttributes(queries);

  std::vector<std::optional<LaneTable>> tables(crossings.size());
  for (std::size_t i = 0; i < crossings.size(); ++i) {
    const auto lanes = operational_lanes_.find({crossings[i].node, crossings[i].out});
    // A port with one lane may lack the table.
    if (lanes == operational_lanes_.end() || (!replies[i] && lanes->second > 1)) continue;
    LaneTable& table = tables[i].emplace(LaneTable{.operational = lanes->second});
    for (std::size_t level = 0; replies[i] && level < table.by_service_level.size(); ++level) {
      table.by_service_level[level] = (*replies[i])[level / 2] >> (level % 2 == 0 ? 4 : 0) & 0xf;
    }
  }
  return tables;
}

}  // namespace mapperd
