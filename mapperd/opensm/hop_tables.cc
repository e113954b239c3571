#include "mapperd/opensm/hop_tables.h"

#include <bit>

#include "absl/container/flat_hash_map.h"
#include "mapperd/opensm/opensm_headers.h"

namespace mapperd::opensm {
namespace {

constexpr std::uint8_t kNoPath = 0xff;

// Returns the hops from switch b to switch a at [a * count + b], or kNoPath. `neighbours` lists for
// each switch the switches that it can send to.
// A breadth-first search from 64 switches at a time, one in each bit of a word.
std::vector<std::uint8_t> Distances(const std::vector<std::vector<std::uint32_t>>& neighbours) {
  const std::size_t count = neighbours.size();
  std::vector<std::uint8_t> distances(count * count, kNoPath);
  for (std::size_t first = 0; first < count; first += 64) {
    std::vector<std::uint64_t> reached(count);
    std::vector<std::uint64_t> fresh(count);
    for (std::size_t a = first; a < count && a < first + 64; ++a) {
      fresh[a] = std::uint64_t{1} << (a - first);
    }
    bool grew = true;
    for (std::uint8_t hops = 0; grew && hops < kNoPath; ++hops) {
      grew = false;
      for (std::size_t b = 0; b < count; ++b) {
        reached[b] |= fresh[b];
        for (std::uint64_t bits = fresh[b]; bits != 0; bits &= bits - 1) {
          distances[(first + std::countr_zero(bits)) * count + b] = hops;
          grew = true;
        }
      }
      for (std::size_t b = 0; b < count; ++b) {
        fresh[b] = 0;
        for (const std::uint32_t next : neighbours[b]) fresh[b] |= reached[next];
        fresh[b] &= ~reached[b];
      }
    }
  }
  return distances;
}

}  // namespace

// Returns nothing if a switch is about to be dropped.
std::optional<HopTables::Cabling> HopTables::ReadCabling() const {
  Cabling cabling{.switches = ItemsOf<osm_switch_t>(opensm_->subn.sw_guid_tbl)};
  absl::flat_hash_map<const osm_switch_t*, std::uint32_t> index;
  for (const osm_switch_t* handle : cabling.switches) index.emplace(handle, index.size());
  for (const osm_switch_t* handle : cabling.switches) {
    if (handle->p_node->discovery_count == 0) return std::nullopt;
    cabling.lids.push_back(cl_ntoh16(osm_node_get_base_lid(handle->p_node, 0)));
    std::vector<std::uint8_t>& ports = cabling.ports.emplace_back();
    std::vector<std::uint32_t>& neighbours = cabling.neighbours.emplace_back();
    for (std::uint8_t number = 1; number < handle->num_ports; ++number) {
      osm_physp_t* port = osm_node_get_physp_ptr(handle->p_node, number);
      const osm_physp_t* peer = port != nullptr ? port->p_remote_physp : nullptr;
      if (peer == nullptr || peer->p_node->sw == nullptr || peer->p_node == port->p_node) continue;
      ports.push_back(number);
      neighbours.push_back(index[peer->p_node->sw]);
    }
  }
  return cabling;
}

bool HopTables::AreCurrent() const { return cabling_ && ReadCabling() == cabling_; }

bool HopTables::Fill() {
  cabling_ = ReadCabling();
  if (!cabling_) return false;
  const auto& [switches, lids, ports, neighbours] = *cabling_;
  const std::size_t count = switches.size();
  const std::vector<std::uint8_t> distances = Distances(neighbours);
  for (std::size_t from = 0; from < count; ++from) {
    for (std::size_t to = 0; to < count; ++to) {
      const std::uint8_t* const distance = &distances[to * count];
      if (distance[from] == kNoPath) continue;
      // Allocates the row; port 0 holds the minimum over all ports.
      if (osm_switch_set_hops(switches[from], lids[to], 0, distance[from]) != 0) continue;
      std::uint8_t* const row = switches[from]->hops[lids[to]];
      const std::uint32_t* next = neighbours[from].data();
      for (const std::uint8_t number : ports[from]) row[number] = distance[*next++] + 1;
    }
  }
  return true;
}

}  // namespace mapperd::opensm
