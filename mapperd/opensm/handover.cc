#include "mapperd/opensm/handover.h"

#include <dlfcn.h>

#include <cstdlib>
#include <set>

#include "common/base/files.h"
#include "core/handover/judge.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"
#include "proto/opensm.pb.h"
// OpenSM's headers come last.
#include "mapperd/opensm/opensm_headers.h"

namespace mapperd::opensm {
namespace {

// How long the SA stays silent for a daemon that has not connected, before the old engine routes.
constexpr std::chrono::seconds kDaemonWait{5};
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
  auto* engine = static_cast<osm_routing_engine*>(calloc(1, sizeof(osm_routing_engine)));
  if (!engine) return nullptr;
  engine->type = osm_routing_engine_type(name.c_str());
  engine->name = osm_routing_engine_type_str(engine->type);
  if (FindEngineSetup(name)(engine, opensm) == 0) return engine;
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
              .ports = std::vector<Port>(osm_node_get_num_physp(found))};
    for (std::size_t number = 0; number < node.ports.size(); ++number) {
      const osm_physp_t* near = osm_node_get_physp_ptr(found, number);
      if (!near) continue;
      Port& port = node.ports[number];
      if (node.IsSwitch() == (number == 0)) {
        port.guid = ToGuid(near->port_guid);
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

}  // namespace

Handover::Handover(osm_opensm* opensm)
    : opensm_(opensm),
      old_engines_(ReadOldEngines(opensm->subn.opt)),
      facts_{.version = OSM_VERSION,
             .old_engine = old_engines_.names.empty() ? "" : old_engines_.names[0]} {}

// The engines that use lanes ask for QoS. They also give each port the service level of its own
// path to the SM, which the ports still hold from the previous master.
bool Handover::HasSignsOfLanes() const {
  std::set<std::uint8_t> levels;
  for (const osm_port_t* port : ItemsOf<osm_port_t>(opensm_->subn.port_guid_tbl)) {
    if (IsUnicast(Lid{cl_ntoh16(osm_port_get_base_lid(port))})) {
      levels.insert(ib_port_info_get_master_smsl(&port->p_physp->port_info));
    }
  }
  return opensm_->subn.opt.qos || EngineUsesLanes(facts_.old_engine) || levels.size() > 1;
}

void Handover::Examine(const Routes& routes) {
  facts_.has_taken_routes = facts_.may_need_lanes = false;
  if (!IsBlank(routes) && HasSignsOfLanes()) {
    const Fabric fabric = DiscoveredFabric(opensm_->subn);
    facts_.may_need_lanes = !Verify(fabric, Align(routes, fabric)).host_credit_loop.empty();
  }
  is_waiting_ = facts_.may_need_lanes;
  waiting_since_.reset();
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
  if (message.has_wave())
    is_last_wave_ = message.wave().position() != ToPlugin::Wave::POSITION_INNER;
  return message.refusal() && RestoreOldEngines("the daemon has refused the hand-over");
}

// After the last wave of a map, the routes have been replaced, or the daemon stands by them.
bool Handover::OnWave(const Routes&) {
  if (!is_last_wave_) return false;
  facts_.has_taken_routes = true;
  facts_.may_need_lanes = false;
  return std::exchange(is_waiting_, false);
}

bool Handover::OnTick(Clock::time_point now) {
  if (!is_waiting_ || has_met_daemon_) return false;
  waiting_since_ = waiting_since_.value_or(now);
  return now - *waiting_since_ >= kDaemonWait &&
         RestoreOldEngines("the routes need several virtual lanes, and no daemon answered");
}

bool Handover::RestoreOldEngines(std::string_view reason) {
  if (facts_.has_taken_routes || !fault_.empty()) return false;
  // The settings may name another engine than the one that ran, as after `opensm -R`.
  if (is_waiting_ && !EngineUsesLanes(facts_.old_engine)) return false;
  osm_routing_engine* const ours = opensm_->routing_engine_list;
  osm_routing_engine** place = &opensm_->routing_engine_list;
  for (const std::string& name : old_engines_.names) {
    osm_routing_engine* engine = MakeEngine(name, opensm_);
    if (!engine) continue;
    engine->next = ours;
    *std::exchange(place, &engine->next) = engine;
  }
  if (opensm_->routing_engine_list == ours) return false;

  opensm_->no_fallback_routing_engine = old_engines_.no_fallback;
  osm_ucast_cache_invalidate(&opensm_->sm.ucast_mgr);
  opensm_->subn.opt.use_ucast_cache = FALSE;
  is_waiting_ = false;
  fault_ = fmt::format("OpenSM has gone back to {}, as {}. Restart OpenSM to try again",
                       opensm_->routing_engine_list->name, reason);
  osm_log(&opensm_->log, OSM_LOG_ERROR | OSM_LOG_SYS, "mapperd: %s\n", fault_.c_str());
  return true;
}

}  // namespace mapperd::opensm
