#include "mapperd/opensm/subnet.h"

#include <syslog.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <set>

// osm_config.h decides the layout of OpenSM's structures, yet not all of its headers include it.
#include <opensm/osm_config.h>

// osm_event_plugin_t has a member of this name. No C++ header may follow.
#define delete destroy
#include <opensm/osm_opensm.h>
#undef delete
#include <opensm/osm_db_pack.h>
#include <opensm/osm_partition.h>
#include <opensm/osm_ucast_cache.h>
#include <opensm/osm_version.h>

namespace mapperd::opensm {
namespace {

constexpr char kEngineName[] = "mapperd";
// The timeout of each attempt at an SMP. It is short because OpenSM keeps only four SMPs in flight,
// so a dead switch delays the writes to all the others.
constexpr std::uint32_t kTimeoutMs = 50;

Guid ToGuid(ib_net64_t guid) { return Guid{cl_ntoh64(guid)}; }

template <typename Item>
std::vector<Item*> ItemsOf(const cl_qmap_t& map) {
  std::vector<Item*> items;
  for (cl_map_item_t* item = cl_qmap_head(&map); item != cl_qmap_end(&map);
       item = cl_qmap_next(item)) {
    items.push_back(reinterpret_cast<Item*>(item));
  }
  return items;
}

bool HasActiveLink(const osm_switch_t& handle) {
  for (std::uint8_t number = 1; number < handle.num_ports; ++number) {
    const osm_physp_t* port = osm_node_get_physp_ptr(handle.p_node, number);
    if (port != nullptr && osm_physp_get_port_state(port) == IB_LINK_ACTIVE) return true;
  }
  return false;
}

std::optional<Address> ReservationOf(osm_db_domain_t* guid2lid, Guid port) {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  if (osm_db_guid2lid_get(guid2lid, Raw(port), &first, &last) != 0 || first > last)
    return std::nullopt;
  const auto lmc = std::bit_width(static_cast<unsigned>(last - first));
  return Address{port, Lid{first}, static_cast<std::uint8_t>(lmc & 7)};
}

constexpr std::uint8_t kNoPath = 0xff;

// Returns the hops from switch b to switch a at [a * count + b], or kNoPath. `neighbours` lists for
// each switch the switches that it can send to. OpenSM builds its multicast trees from these hops.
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

struct Request {
  osm_dr_path_t path{};
  osm_madw_context_t context{};
  ib_net64_t m_key = 0;
};

Request RequestTo(const Switch& target, const DirectedRoute* route, bool is_set) {
  osm_physp_t* management = osm_node_get_physp_ptr(target.handle->p_node, 0);
  Request request{.path = *osm_physp_get_dr_path_ptr(management),
                  .m_key = ib_port_info_get_m_key(&management->port_info)};
  request.context.lft_context.node_guid = cl_hton64(Raw(target.node));
  request.context.lft_context.set_method = is_set;
  if (route != nullptr && route->size() <= kMaxDirectedHops) {
    request.path = {.hop_count = static_cast<std::uint8_t>(route->size())};
    std::ranges::transform(*route, request.path.path + 1, Raw<PortNum>);
  }
  return request;
}

}  // namespace

void Subnet::lock() { cl_plock_excl_acquire(&opensm_->lock); }
void Subnet::unlock() { cl_plock_release(&opensm_->lock); }

void Subnet::Log(const std::string& text) const {
  osm_log(&opensm_->log, OSM_LOG_INFO, "mapperd: %s\n", text.c_str());
}

void Subnet::Warn(const std::string& text) const {
  osm_log(&opensm_->log, OSM_LOG_ERROR | OSM_LOG_SYS, "mapperd: %s\n", text.c_str());
}

bool Subnet::IsQuiet() const { return opensm_->stats.qp0_mads_outstanding == 0; }

bool Subnet::IsExiting() const { return osm_exit_flag != 0; }

void Subnet::StartSweep() {
  opensm_->subn.force_heavy_sweep = TRUE;
  osm_sm_signal(&opensm_->sm, OSM_SIGNAL_SWEEP);
}

Guid Subnet::port() const { return ToGuid(opensm_->subn.sm_port_guid); }

bool Subnet::IsMaster() const {
  return std::atomic_ref(opensm_->subn.sm_state).load() == IB_SMINFO_STATE_MASTER;
}

bool Subnet::IsFirstEngine() const {
  const osm_routing_engine* first = opensm_->routing_engine_list;
  return first != nullptr && std::strcmp(first->name, kEngineName) == 0;
}

std::vector<std::string> Subnet::OverrideSettings() {
  std::vector<std::string> overrides;
  if (std::exchange(has_overridden_, true)) return overrides;
  if (std::exchange(opensm_->subn.opt.use_ucast_cache, TRUE)) {
    overrides.emplace_back("use_ucast_cache (-A) has no say: the plug-in decides when it is used");
  } else {
    cl_qmap_init(&opensm_->sm.ucast_mgr.cache_sw_tbl);
  }
  osm_routing_engine* const ours = opensm_->routing_engine_list;
  const bool has_successor = ours->next != nullptr;
  for (osm_routing_engine* other = ours->next; other != nullptr; other = other->next) {
    other->build_lid_matrices = [](void*) { return -1; };
  }
  if (!std::exchange(opensm_->no_fallback_routing_engine, TRUE) || has_successor) {
    overrides.emplace_back(
        "no other routing engine may step in, as if routing_engine were mapperd,no_fallback");
  }
  return overrides;
}

std::vector<Switch> Subnet::Switches() const {
  std::vector<Switch> switches;
  for (osm_switch_t* handle : ItemsOf<osm_switch_t>(opensm_->subn.sw_guid_tbl)) {
    const std::size_t size = handle->new_lft != nullptr ? handle->lft_size : 0;
    const bool is_gone = handle->p_node->discovery_count == 0;
    const int top = is_gone ? 0 : std::min<int>(cl_ntoh16(handle->switch_info.lin_top), kMaxLid);
    switches.push_back({.node = ToGuid(osm_node_get_node_guid(handle->p_node)),
                        .wanted = {reinterpret_cast<PortNum*>(handle->new_lft), size},
                        .answered = {reinterpret_cast<PortNum*>(handle->lft), size},
                        .top = top,
                        .is_active = HasActiveLink(*handle),
                        .changed = ib_switch_info_get_state_change(&handle->switch_info) != 0,
                        .handle = handle});
  }
  std::ranges::sort(switches, {}, &Switch::node);
  return switches;
}

std::vector<Address> Subnet::PresentAddresses() const {
  std::vector<Address> addresses;
  for (const osm_port_t* port : ItemsOf<osm_port_t>(opensm_->subn.port_guid_tbl)) {
    const Lid lid{cl_ntoh16(osm_port_get_base_lid(port))};
    // Until the end of a sweep's discovery, OpenSM keeps the ports that have gone.
    if (!IsUnicast(lid) || port->discovery_count == 0) continue;
    addresses.push_back({ToGuid(port->guid), lid, osm_port_get_lmc(port)});
  }
  return addresses;
}

PathRules Subnet::Rules() const {
  const osm_subn_t& subnet = opensm_->subn;
  const osm_subn_opt_t& options = subnet.opt;
  PathRules rules{.manager = port(),
                  .subnet_prefix = cl_ntoh64(options.subnet_prefix),
                  .packet_life = options.subnet_timeout,
                  .needs_sa_query = options.qos || options.enable_quirks ||
                                    options.allow_both_pkeys ||
                                    options.use_original_extended_sa_rates_only};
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

std::vector<Address> Subnet::ReservedAddresses() const {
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

std::optional<std::vector<Address>> Subnet::ComingAddresses() const {
  std::vector<Address> addresses;
  for (const osm_port_t* port : ItemsOf<osm_port_t>(opensm_->subn.port_guid_tbl)) {
    if (port->discovery_count == 0) continue;
    const auto address = ReservationOf(opensm_->sm.lid_mgr.p_g2l, ToGuid(port->guid));
    if (!address) return std::nullopt;
    addresses.push_back(*address);
  }
  return addresses;
}

void Subnet::Reserve(std::span<const Address> addresses) {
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

void Subnet::AllocateTables() {
  for (const Switch& target : Switches()) {
    if (std::cmp_greater(target.wanted.size(), target.top)) continue;
    osm_switch_prepare_path_rebuild(target.handle, std::max(target.top, 1));
  }
}

void Subnet::ReadBlock(const Switch& target, int block, const DirectedRoute* route) {
  const Request request = RequestTo(target, route, false);
  osm_req_get(&opensm_->sm, &request.path, IB_MAD_ATTR_LIN_FWD_TBL, cl_hton32(block), FALSE,
              request.m_key, route != nullptr ? kTimeoutMs : 0, CL_DISP_MSGID_NONE,
              &request.context);
}

void Subnet::WriteBlock(const Switch& target, int block, const DirectedRoute* route) {
  const Request request = RequestTo(target, route, true);
  osm_req_set(&opensm_->sm, &request.path, target.handle->new_lft + block * kLidsPerBlock,
              kLidsPerBlock, IB_MAD_ATTR_LIN_FWD_TBL, cl_hton32(block), FALSE, request.m_key,
              route != nullptr ? kTimeoutMs : 0, CL_DISP_MSGID_NONE, &request.context);
}

bool Subnet::AvoidRewrite(const Switch& target) {
  osm_switch_t& handle = *target.handle;
  // 2 marks a switch that OpenSM has never programmed. A reboot takes every link down.
  if (handle.need_update == 1 && target.is_active) handle.need_update = 0;
  return handle.need_update != 0 || opensm_->subn.need_update;
}

// Returns nothing if OpenSM's hop tables are not plain distances, or a switch is about to be
// dropped.
std::optional<Subnet::Cabling> Subnet::ReadCabling() const {
  if (opensm_->subn.opt.hop_weights_file != nullptr) return std::nullopt;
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
      // OpenSM counts a link that it has marked unhealthy for one hop only.
      if (!osm_link_is_healthy(port)) return std::nullopt;
      ports.push_back(number);
      neighbours.push_back(index[peer->p_node->sw]);
    }
  }
  return cabling;
}

bool Subnet::AreHopsCurrent() const {
  return cabling_of_hops_ && ReadCabling() == cabling_of_hops_;
}

void Subnet::RequireEngine() { osm_ucast_cache_invalidate(&opensm_->sm.ucast_mgr); }

bool Subnet::FillHops() {
  cabling_of_hops_ = ReadCabling();
  if (!cabling_of_hops_) return false;
  const auto& [switches, lids, ports, neighbours] = *cabling_of_hops_;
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

// The entry points. An exception must not unwind through OpenSM: it ends the process, and a standby
// takes over.
namespace {

struct Instance {
  explicit Instance(osm_opensm_t* opensm) : subnet(opensm), hooks(MakeHooks(subnet)) {}
  Subnet subnet;
  std::unique_ptr<Hooks> hooks;
};

int SetUpEngine(osm_routing_engine* engine, osm_opensm_t*) noexcept {
  // A positive result runs OpenSM's own builder, and a negative one fails the sweep.
  engine->build_lid_matrices = [](void* instance) noexcept {
    return static_cast<Instance*>(instance)->subnet.FillHops() ? 0 : 1;
  };
  engine->ucast_build_fwd_tables = [](void* instance) noexcept {
    return static_cast<Instance*>(instance)->hooks->FillTables() ? 0 : -1;
  };
  return 0;
}

void* Create(osm_opensm_t* opensm) noexcept {
  // OpenSM compares only version strings, and a vendor's build may lay its state out differently.
  if (opensm->sm.p_lock != &opensm->lock) {
    syslog(LOG_ERR, "mapperd: the plug-in was not built with this OpenSM's headers: rebuild it");
    return nullptr;
  }
  auto instance = std::make_unique<Instance>(opensm);
  const external_routing_engine_module_t engine{.name = kEngineName, .setup = SetUpEngine};
  if (osm_register_external_routing_engine(opensm, &engine, instance.get()) != CL_SUCCESS) {
    return nullptr;
  }
  return instance.release();
}

void Destroy(void* instance) noexcept { delete static_cast<Instance*>(instance); }

void Report(void* instance, osm_epi_event_id_t event, void* data) noexcept {
  Hooks& hooks = *static_cast<Instance*>(instance)->hooks;
  switch (event) {
    case OSM_EVENT_ID_TRAP: {
      const auto* notice = static_cast<const ib_mad_notice_attr_t*>(data);
      if (ib_notice_is_generic(notice) &&
          cl_ntoh16(notice->g_or_v.generic.trap_num) == SM_LINK_STATE_CHANGED_TRAP) {
        hooks.OnTrap(ToGuid(notice->issuer_gid.unicast.interface_id));
      }
      return;
    }
    case OSM_EVENT_ID_HEAVY_SWEEP_START:
      return hooks.OnSweepStart();
    case OSM_EVENT_ID_HEAVY_SWEEP_DONE:
      return hooks.OnDiscovered();
    case OSM_EVENT_ID_UCAST_ROUTING_DONE:
      return hooks.OnTablesWritten();
    case OSM_EVENT_ID_SUBNET_UP:
      return hooks.OnSweepEnd();
    case OSM_EVENT_ID_STATE_CHANGE:
      return hooks.OnStateChange();
    default:
      return;
  }
}

}  // namespace
}  // namespace mapperd::opensm

extern "C" {
[[gnu::visibility("default")]] osm_event_plugin_t osm_event_plugin = {
    OSM_VERSION, mapperd::opensm::Create, mapperd::opensm::Destroy, mapperd::opensm::Report};
}
