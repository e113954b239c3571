// The part of OpenSmSubnet that deals with LIDs and path records.

#include <algorithm>
#include <bit>
#include <set>

#include "mapperd/opensm/opensm_headers.h"
#include "mapperd/opensm/opensm_subnet.h"
#include "mapperd/opensm/rate_limit.h"

namespace mapperd::opensm {
namespace {

std::optional<Address> ReservationOf(osm_db_domain_t* guid2lid, Guid port) {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  if (osm_db_guid2lid_get(guid2lid, Raw(port), &first, &last) != 0 || first > last)
    return std::nullopt;
  const auto lmc = std::bit_width(static_cast<unsigned>(last - first));
  return Address{port, Lid{first}, static_cast<std::uint8_t>(lmc & 7)};
}

}  // namespace

std::vector<Address> OpenSmSubnet::PresentAddresses() const {
  std::vector<Address> addresses;
  for (const osm_port_t* port : ItemsOf<osm_port_t>(opensm_->subn.port_guid_tbl)) {
    const Lid lid{cl_ntoh16(osm_port_get_base_lid(port))};
    // Until the end of a sweep's discovery, OpenSM keeps the ports that have gone.
    if (!IsUnicast(lid) || port->discovery_count == 0) continue;
    addresses.push_back({ToGuid(port->guid), lid, osm_port_get_lmc(port)});
  }
  return addresses;
}

PathRules OpenSmSubnet::Rules() const {
  const osm_subn_t& subnet = opensm_->subn;
  const osm_subn_opt_t& options = subnet.opt;
  PathRules rules{
      .manager = port(),
      .subnet_prefix = cl_ntoh64(options.subnet_prefix),
      .packet_life = options.subnet_timeout,
      .needs_sa_query = options.qos || options.enable_quirks || options.allow_both_pkeys ||
                        options.use_original_extended_sa_rates_only || LimitsRates(options)};
  for (const osm_prtn_t* partition : ItemsOf<osm_prtn_t>(subnet.prtn_pkey_tbl)) {
    rules.service_levels[PKey{cl_ntoh16(ib_pkey_get_base(partition->pkey))}] = partition->sl;
  }
  std::vector<PKey> keys;
  for (const osm_port_t* end : ItemsOf<osm_port_t>(subnet.port_guid_tbl)) {
    if (end->discovery_count == 0 || end->p_node->sw != nullptr) continue;
    const cl_map_t& table = end->p_physp->pkeys.keys;
    keys.clear();
    for (auto at = cl_map_head(&table); at != cl_map_end(&table); at = cl_map_next(at)) {
      keys.push_back(PKey{cl_ntoh16(*static_cast<const ib_net16_t*>(cl_map_obj(at)))});
    }
    if (!keys.empty()) rules.members[keys].push_back(ToGuid(end->guid));
  }
  return rules;
}

std::vector<Address> OpenSmSubnet::ReservedAddresses() const {
  std::vector<Address> addresses;
  osm_db_domain_t* const guid2lid = opensm_->sm.lid_mgr.p_g2l;
  cl_qlist_t guids;
  cl_qlist_init(&guids);
  osm_db_guid2lid_guids(guid2lid, &guids);
  while (!cl_is_qlist_empty(&guids)) {
    auto* element = reinterpret_cast<osm_db_guid_elem_t*>(cl_qlist_remove_head(&guids));
    if (const auto address = ReservationOf(guid2lid, Guid{element->guid}))
      addresses.push_back(*address);
    free(element);
  }
  return addresses;
}

std::optional<std::vector<Address>> OpenSmSubnet::ComingAddresses() const {
  std::vector<Address> addresses;
  for (const osm_port_t* port : ItemsOf<osm_port_t>(opensm_->subn.port_guid_tbl)) {
    if (port->discovery_count == 0) continue;
    const auto address = ReservationOf(opensm_->sm.lid_mgr.p_g2l, ToGuid(port->guid));
    if (!address) return std::nullopt;
    addresses.push_back(*address);
  }
  return addresses;
}

void OpenSmSubnet::Reserve(std::span<const Address> addresses) {
  osm_subn_t& subn = opensm_->subn;
  osm_lid_mgr_t& manager = opensm_->sm.lid_mgr;
  if (subn.coming_out_of_standby) {
    // OpenSM is about to clear guid2lid in memory. It reads the file back only with
    // honor_guid2lid_file.
    const bool file_is_shared = subn.opt.honor_guid2lid_file && !forced_honor_guid2lid_;
    osm_db_clear(manager.p_g2l);
    if (file_is_shared) {
      osm_db_restore(manager.p_g2l);
    } else {
      // This also forces a write of the file, which may date from an earlier time as master.
      for (const auto& [port, lid, lmc] : PresentAddresses()) {
        osm_db_guid2lid_set(manager.p_g2l, Raw(port), Raw(lid), Raw(lid) + (1 << lmc) - 1);
      }
    }
    forced_honor_guid2lid_ = !file_is_shared;
    subn.opt.honor_guid2lid_file = TRUE;
  }
  std::set<Guid> placed;
  std::vector<bool> taken(std::size_t{1} << 17);
  for (const auto& known : {ReservedAddresses(), PresentAddresses()}) {
    for (const Address& address : known) {
      placed.insert(address.port);
      std::fill_n(taken.begin() + Raw(address.lid), 1 << address.lmc, true);
    }
  }
  for (const auto& [port, lid, lmc] : addresses) {
    const int last = Raw(lid) + (1 << lmc) - 1;
    if (!IsUnicast(lid) || last > kMaxLid || placed.contains(port) ||
        std::count(taken.begin() + Raw(lid), taken.begin() + last + 1, true) > 0) {
      continue;
    }
    osm_db_guid2lid_set(manager.p_g2l, Raw(port), Raw(lid), last);
    std::fill_n(manager.used_lids + Raw(lid), 1 << lmc, 1);
    std::fill_n(taken.begin() + Raw(lid), 1 << lmc, true);
  }
  osm_db_store(manager.p_g2l, subn.opt.fsync_high_avail_files);
}

}  // namespace mapperd::opensm
