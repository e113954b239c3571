#include "mapperd/opensm/handover.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>
#include <vector>

#include "common/base/files.h"
#include "core/fabric/pruning.h"
#include "core/handover/judge.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"
#include "proto/opensm.pb.h"
// OpenSM's headers come last.
#include "mapperd/opensm/opensm_headers.h"

namespace mapperd::opensm {
namespace {

// How long the SA stays silent before OpenSM's own engines route. The short wait is for a daemon
// that has not connected, if the old engine assigns lanes: that engine loses nothing.
constexpr std::chrono::seconds kShortVerdictWait{5};
constexpr std::chrono::seconds kLongVerdictWait{120};
constexpr std::size_t kMaxSettingsBytes = 1 << 20;

using EngineSetup = int (*)(osm_routing_engine*, osm_opensm_t*);

// OpenSM has no call that sets up an engine by name, but it exports each engine's own function.
EngineSetup FindEngineSetup(std::string name) {
  std::erase(name, '-');  // torus-2QoS has osm_ucast_torus2QoS_setup.
  return reinterpret_cast<EngineSetup>(
      dlsym(RTLD_DEFAULT, fmt::format("osm_ucast_{}_setup", name).c_str()));
}

OldEngines ReadOldEngines(const osm_subn_opt_t& options) {
  const std::string file =
      options.config_file ? ReadFile(options.config_file, kMaxSettingsBytes).value_or("") : "";
  OldEngines engines =
      FindOldEngines(options.routing_engine_names ? options.routing_engine_names : "", file);
  std::erase_if(engines.names, [](const std::string& name) { return !FindEngineSetup(name); });
  return engines;
}

// Returns null if the engine cannot be set up. OpenSM frees the engines in its list.
osm_routing_engine* MakeEngine(const std::string& name, osm_opensm_t* opensm) {
  const EngineSetup set_up = FindEngineSetup(name);
  if (!set_up) return nullptr;
  auto* engine = static_cast<osm_routing_engine*>(calloc(1, sizeof(osm_routing_engine)));
  if (!engine) return nullptr;
  engine->type = osm_routing_engine_type(name.c_str());
  engine->name = osm_routing_engine_type_str(engine->type);
  if (set_up(engine, opensm) == 0) return engine;
  free(engine);
  return nullptr;
}

// The nodes and cables that this sweep has found, with just what the verifier needs.
Fabric DiscoveredFabric(const osm_subn_t& subnet) {
  const auto id_of = [](const osm_physp_t& port) {
    return PortId{ToGuid(osm_node_get_node_guid(port.p_node)), PortNum{port.port_num}};
  };
  std::vector<Node> nodes;
  for (osm_node_t* found : ItemsOf<osm_node_t>(subnet.node_guid_tbl)) {
    if (found->discovery_count == 0) continue;
    Node node{.guid = ToGuid(osm_node_get_node_guid(found)),
              .kind = found->sw ? NodeKind::kSwitch : NodeKind::kAdapter,
              .description = found->print_desc ? found->print_desc : "",  // Tells a SHARP node.
              .ports = std::vector<Port>(osm_node_get_num_physp(found))};
    for (std::size_t number = 0; number < node.ports.size(); ++number) {
      const osm_physp_t* near = osm_node_get_physp_ptr(found, number);
      if (!near) continue;
      Port& port = node.ports[number];
      if (node.IsSwitch() == (number == 0)) {
        port.guid = ToGuid(near->port_guid);
        port.lid = Lid{cl_ntoh16(near->port_info.base_lid)};
        port.lmc = ib_port_info_get_lmc(&near->port_info);
      }
      const osm_physp_t* far = near->p_remote_physp;
      if (!far || far->p_remote_physp != near || far->p_node->discovery_count == 0) continue;
      port.peer = id_of(*far);
      port.state = PortState::kActive;
    }
    nodes.push_back(std::move(node));
  }
  return Fabric(std::move(nodes));
}

// OpenSM's engines route around a link that it has marked unhealthy.
Fabric HealthyFabric(const osm_subn_t& subnet) {
  std::vector<PortId> unhealthy;
  for (const osm_switch_t* handle : ItemsOf<osm_switch_t>(subnet.sw_guid_tbl)) {
    for (std::uint8_t number = 1; number < handle->num_ports; ++number) {
      const osm_physp_t* port = osm_node_get_physp_ptr(handle->p_node, number);
      const osm_physp_t* peer = port ? port->p_remote_physp : nullptr;
      if (!peer || !peer->p_node->sw || osm_physp_is_healthy(port)) continue;
      unhealthy.push_back({ToGuid(osm_node_get_node_guid(handle->p_node)), PortNum{number}});
    }
  }
  return WithoutLinks(DiscoveredFabric(subnet), unhealthy);
}

// Runs minhop, but fails before anything is written if its routes have a credit loop.
int BuildMinhopWithoutCreditLoop(void* manager) noexcept {
  const osm_subn_t& subnet = *static_cast<osm_ucast_mgr_t*>(manager)->p_subn;
  osm_routing_engine minhop{};
  FindEngineSetup("minhop")(&minhop, subnet.p_osm);
  if (const int result = minhop.ucast_build_fwd_tables(manager); result != 0) return result;

  const std::vector<osm_switch_t*> switches = ItemsOf<osm_switch_t>(subnet.sw_guid_tbl);
  std::vector<Table> tables;
  tables.reserve(switches.size());
  for (const osm_switch_t* handle : switches) {
    const auto* first = reinterpret_cast<const PortNum*>(handle->new_lft);
    tables.push_back(
        {ToGuid(osm_node_get_node_guid(handle->p_node)), {first, first + handle->lft_size}});
  }
  const Fabric fabric = DiscoveredFabric(subnet);
  if (Verify(fabric, RoutesFromTables(fabric, tables)).host_credit_loop.empty()) return 0;
  osm_log(&subnet.p_osm->log, OSM_LOG_INFO,
          "mapperd: minhop's routes would have a credit loop, so nue routes\n");
  // OpenSM clears nothing between two engines.
  for (osm_switch_t* handle : switches) {
    osm_switch_prepare_path_rebuild(handle, handle->max_lid_ho);
  }
  return -1;
}

std::vector<osm_routing_engine*> MakeEngines(const std::vector<std::string>& names,
                                             osm_opensm_t* opensm) {
  std::vector<osm_routing_engine*> engines;
  for (const std::string& name : names) {
    if (osm_routing_engine* engine = MakeEngine(name, opensm)) engines.push_back(engine);
  }
  return engines;
}

// For a subnet whose old engine is unknown. minhop is OpenSM's default, and keeps the shortest
// routes that still work. nue is free of deadlock on any fabric. The last resort is what OpenSM
// itself does when every engine fails.
std::vector<osm_routing_engine*> MakeDefaultEngines(osm_opensm_t* opensm) {
  std::vector<osm_routing_engine*> engines = MakeEngines({"nue", "minhop"}, opensm);
  if (osm_routing_engine* checked = MakeEngine("minhop", opensm)) {
    checked->ucast_build_fwd_tables = BuildMinhopWithoutCreditLoop;
    engines.insert(engines.begin(), checked);
  }
  return engines;
}

}  // namespace

Handover::Handover(osm_opensm* opensm)
    : opensm_(opensm),
      old_engines_(ReadOldEngines(opensm->subn.opt)),
      used_cache_(opensm->subn.opt.use_ucast_cache != FALSE),
      facts_{.version = OSM_VERSION} {}

// The engines that use lanes ask for QoS. They also give each port the service level of its own
// path to the SM, which the ports still hold from the previous master.
bool Handover::HasSignsOfLanes() const {
  std::set<std::uint8_t> levels;
  for (const osm_port_t* port : ItemsOf<osm_port_t>(opensm_->subn.port_guid_tbl)) {
    if (IsUnicast(Lid{cl_ntoh16(osm_port_get_base_lid(port))})) {
      levels.insert(ib_port_info_get_master_smsl(&port->p_physp->port_info));
    }
  }
  return opensm_->subn.opt.qos || levels.size() > 1 ||
         std::ranges::any_of(old_engines_.names, EngineUsesLanes);
}

void Handover::Examine(const Routes& routes) {
  facts_.has_taken_routes = facts_.may_need_lanes = false;
  if (!IsBlank(routes) && HasSignsOfLanes()) {
    const Fabric fabric = DiscoveredFabric(opensm_->subn);
    facts_.may_need_lanes = !Verify(fabric, Align(routes, fabric)).host_credit_loop.empty();
  }
  facts_.old_engine = LikelyEngine(old_engines_, facts_.may_need_lanes);
  is_waiting_ = facts_.may_need_lanes;
  waiting_since_.reset();
  refusal_.reset();  // Another SM may have taken the daemon's routes meanwhile.
  if (!is_waiting_) return;
  osm_log(&opensm_->log, OSM_LOG_ERROR | OSM_LOG_SYS,
          "mapperd: the switches' routes may need several virtual lanes: the SA gives no paths "
          "until the daemon has judged them\n");
}

void Handover::Describe(ToDaemon_LftSnapshot& snapshot) const {
  ToDaemon::OpenSmFacts& message = *snapshot.mutable_opensm();
  message.set_version(facts_.version);
  message.set_old_engine(facts_.old_engine);
  message.set_may_need_lanes(facts_.may_need_lanes);
  message.set_has_taken_routes(facts_.has_taken_routes);
}

bool Handover::OnMessage(const ToPlugin& message) {
  has_met_daemon_ = true;
  if (message.has_wave()) {
    is_last_wave_ = message.wave().position() != ToPlugin::Wave::POSITION_INNER;
  }
  return message.refusal() && Refuse("the daemon has refused the hand-over");
}

// After the last wave of a map, the routes have been replaced, or the daemon stands by them.
bool Handover::OnWave(const Routes&) {
  refusal_.reset();
  waiting_since_.reset();
  if (!is_last_wave_) return false;
  facts_.has_taken_routes = true;
  facts_.may_need_lanes = false;
  return std::exchange(is_waiting_, false);
}

bool Handover::OnTick(Clock::time_point now) {
  if (!is_waiting_ || refusal_) return false;
  waiting_since_ = waiting_since_.value_or(now);
  const bool is_short = !has_met_daemon_ && EngineUsesLanes(facts_.old_engine);
  return now - *waiting_since_ >= (is_short ? kShortVerdictWait : kLongVerdictWait) &&
         Refuse("no daemon has judged the hand-over");
}

// Returns whether a sweep should look at the tables. They may be broken already.
bool Handover::Refuse(std::string cause) {
  if (facts_.has_taken_routes || !fault_.empty()) return false;
  if (refusal_) return true;
  osm_log(&opensm_->log, OSM_LOG_ERROR | OSM_LOG_SYS,
          "mapperd: %s: OpenSM's own engine routes as soon as the tables need it\n", cause.c_str());
  refusal_ = Refusal{.cause = std::move(cause)};
  return true;
}

bool Handover::OnDiscovered(const Routes& routes) {
  if (!refusal_) return false;
  const osm_subn_t& subnet = opensm_->subn;
  const std::optional<std::string_view> need =
      is_waiting_
          ? "the routes may need several virtual lanes"
          : refusal_->watch.Check(HealthyFabric(subnet), routes, ToGuid(subnet.sm_port_guid));
  return need && RestoreOldEngines(*need);
}

bool Handover::RestoreOldEngines(std::string_view need) {
  std::vector<osm_routing_engine*> engines;
  // The settings may name another engine than the one that ran, as after `opensm -R`.
  if (!is_waiting_ || EngineUsesLanes(facts_.old_engine)) {
    engines = MakeEngines(old_engines_.names, opensm_);
  }
  const bool is_known = !engines.empty();
  if (!is_known) engines = MakeDefaultEngines(opensm_);
  if (engines.empty()) return false;
  for (auto engine = engines.rbegin(); engine != engines.rend(); ++engine) {
    (*engine)->next = std::exchange(opensm_->routing_engine_list, *engine);
  }

  opensm_->no_fallback_routing_engine = !is_known || old_engines_.no_fallback;
  osm_ucast_cache_invalidate(&opensm_->sm.ucast_mgr);
  opensm_->subn.opt.use_ucast_cache = used_cache_;
  fault_ = fmt::format("OpenSM has gone back to {}, as {} and {}. Restart OpenSM to try again",
                       is_known ? facts_.old_engine : kDefaultEngines, refusal_->cause, need);
  osm_log(&opensm_->log, OSM_LOG_ERROR | OSM_LOG_SYS, "mapperd: %s\n", fault_.c_str());
  is_waiting_ = false;
  refusal_.reset();
  return true;
}

}  // namespace mapperd::opensm
