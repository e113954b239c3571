#include "mapperd/opensm/opensm_subnet.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "mapperd/opensm/opensm_headers.h"

namespace mapperd::opensm {
namespace {

bool HasActiveLink(const osm_switch_t& handle) {
  for (std::uint8_t number = 1; number < handle.num_ports; ++number) {
    const osm_physp_t* port = osm_node_get_physp_ptr(handle.p_node, number);
    if (port != nullptr && osm_physp_get_port_state(port) == IB_LINK_ACTIVE) return true;
  }
  return false;
}

Switch StateOf(const osm_subn_t& subnet, const osm_switch_t& handle) {
  const std::size_t size = handle.new_lft != nullptr ? handle.lft_size : 0;
  const bool is_gone = handle.p_node->discovery_count == 0;
  return {.node = GuidOf(*handle.p_node),
          .wanted = {reinterpret_cast<PortNum*>(handle.new_lft), size},
          .answered = {reinterpret_cast<PortNum*>(handle.lft), size},
          .top = is_gone ? 0 : std::min<int>(cl_ntoh16(handle.switch_info.lin_top), kMaxLid),
          .is_active = HasActiveLink(handle),
          .changed = ib_switch_info_get_state_change(&handle.switch_info) != 0,
          .rewrite = handle.need_update != 0 || subnet.need_update != 0};
}

// Null if OpenSM has no such port.
osm_physp_t* PortAt(const osm_subn_t& subnet, PortId id) {
  osm_node_t* node = osm_get_node_by_guid(&subnet, cl_hton64(Raw(id.node)));
  return node != nullptr ? PortOf(*node, Raw(id.port)) : nullptr;
}

// Calls `visit` for each port that can have a cable.
template <typename Visit>
void ForEachPort(const osm_subn_t& subnet, const Visit& visit) {
  for (osm_node_t* node : ItemsOf<osm_node_t>(subnet.node_guid_tbl)) {
    ForEachPortOf(*node, visit);
  }
}

bool IsActive(const osm_physp_t& port) { return osm_physp_get_port_state(&port) == IB_LINK_ACTIVE; }

}  // namespace

void OpenSmSubnet::lock() { cl_plock_excl_acquire(&opensm_->lock); }
void OpenSmSubnet::unlock() { cl_plock_release(&opensm_->lock); }

void OpenSmSubnet::Log(const std::string& text) const {
  osm_log(&opensm_->log, OSM_LOG_INFO, "mapperd: %s\n", text.c_str());
}

void OpenSmSubnet::Warn(const std::string& text) const {
  osm_log(&opensm_->log, OSM_LOG_ERROR | OSM_LOG_SYS, "mapperd: %s\n", text.c_str());
}

bool OpenSmSubnet::IsQuiet() const { return opensm_->stats.qp0_mads_outstanding == 0; }

// This polls, since OpenSM's condition variable wakes only one thread, and its sweeper needs that.
void OpenSmSubnet::WaitUntilQuiet() const {
  const std::uint64_t moments = quiet_moments_;
  while (!IsQuiet() && quiet_moments_ == moments && !IsExiting()) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

// While many hosts join groups, each pass of OpenSM's multicast manager follows the last one at
// once. A poll would miss the quiet moment between them.
void OpenSmSubnet::OnGroupBuild() { quiet_moments_ += IsQuiet(); }

bool OpenSmSubnet::IsExiting() const { return osm_exit_flag != 0; }

void OpenSmSubnet::StartSweep() {
  opensm_->subn.force_heavy_sweep = TRUE;
  StartLightSweep();
}

void OpenSmSubnet::StartLightSweep() { osm_sm_signal(&opensm_->sm, OSM_SIGNAL_SWEEP); }

bool OpenSmSubnet::NeedsHeavySweep() const {
  const osm_subn_t& subnet = opensm_->subn;
  const bool is_rerouting = subnet.force_reroute || is_routing_;  // As the console can ask.
  const bool awaits_other_master = opensm_->sm.polling_sm_guid != 0;
  return subnet.subnet_initialization_error || subnet.need_update != 0 || is_rerouting ||
         awaits_other_master;
}

bool OpenSmSubnet::SuppressSweepsOnTraps(bool is_wanted) {
  osm_subn_opt_t& options = opensm_->subn.opt;
  const bool admin_sweeps_on_traps =
      options.file_opts == nullptr || options.file_opts->sweep_on_trap;
  const bool is_enabled = opensm_->subn.sweeping_enabled || blocks_sweeps();
  const bool suppresses = is_wanted && kSupportsLocalSweeps && admin_sweeps_on_traps &&
                          is_enabled && !options.force_heavy_sweep;
  if (suppresses || suppresses_sweeps_on_traps_) {
    options.sweep_on_trap = admin_sweeps_on_traps && !suppresses;
  }
  return suppresses_sweeps_on_traps_ = suppresses;
}

void OpenSmSubnet::BlockSweeps() {
  blocked_since_ = Now();
  opensm_->subn.sweeping_enabled = FALSE;
}

// OpenSM has dropped the signals that came meanwhile. Flags still show which work they asked for,
// except for the ticks of the sweep timer. One tick is made up for each interval spent blocked.
void OpenSmSubnet::UnblockSweeps() {
  blocked_time_ += Now() - *std::exchange(blocked_since_, std::nullopt);
  osm_subn_t& subnet = opensm_->subn;
  subnet.sweeping_enabled = TRUE;
  const std::chrono::seconds interval(subnet.opt.sweep_interval);
  const bool owes_tick = subnet.opt.sweep_interval > 0 && blocked_time_ >= interval;
  if (owes_tick) blocked_time_ = {};
  if (owes_tick || IsSweepDue() || subnet.force_reroute) StartLightSweep();
}

bool OpenSmSubnet::IsSweepDue() const {
  // The second flag is set when another master has handed over to this one.
  return opensm_->subn.force_heavy_sweep || opensm_->subn.force_first_time_master_sweep;
}

Guid OpenSmSubnet::port() const { return ToGuid(opensm_->subn.sm_port_guid); }

bool OpenSmSubnet::IsMaster() const {
  return std::atomic_ref(opensm_->subn.sm_state).load() == IB_SMINFO_STATE_MASTER;
}

bool OpenSmSubnet::HasFoundOtherMaster() const {
  const auto is_live_master = [&](const osm_remote_sm_t* other) {
    const osm_port_t* port = osm_get_port_by_guid(&opensm_->subn, other->smi.guid);
    return port != nullptr && port->discovery_count > 0 &&
           ib_sminfo_get_state(&other->smi) == IB_SMINFO_STATE_MASTER;
  };
  return std::ranges::any_of(ItemsOf<osm_remote_sm_t>(opensm_->subn.sm_guid_tbl), is_live_master);
}

bool OpenSmSubnet::IsFirstEngine() const {
  const osm_routing_engine* first = opensm_->routing_engine_list;
  return first != nullptr && std::strcmp(first->name, kEngineName) == 0;
}

std::vector<std::string> OpenSmSubnet::OverrideSettings() {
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
    overrides.emplace_back("another engine routes only if mapperd refuses the hand-over");
  }
  return overrides;
}

std::vector<Switch> OpenSmSubnet::Switches() const {
  std::vector<Switch> switches;
  for (const osm_switch_t* handle : ItemsOf<osm_switch_t>(opensm_->subn.sw_guid_tbl)) {
    switches.push_back(StateOf(opensm_->subn, *handle));
  }
  std::ranges::sort(switches, {}, &Switch::node);
  return switches;
}

std::optional<Switch> OpenSmSubnet::FindSwitch(Guid node) const {
  const osm_switch_t* handle = SwitchOf(*opensm_, node);
  return handle != nullptr ? std::optional(StateOf(opensm_->subn, *handle)) : std::nullopt;
}

std::vector<SwitchLink> OpenSmSubnet::Links() const {
  std::vector<SwitchLink> links;
  ForEachPort(opensm_->subn, [&](const osm_physp_t& port) {
    const osm_physp_t* peer = port.p_remote_physp;
    if (port.p_node->sw == nullptr || peer == nullptr || peer->p_node->sw == nullptr) return;
    if (IdOf(port) < IdOf(*peer)) {
      links.push_back({IdOf(port), IdOf(*peer), IsActive(port) && IsActive(*peer)});
    }
  });
  return links;
}

std::vector<PortId> OpenSmSubnet::PortsWithSilentPeers() const {
  std::vector<PortId> ports;
  ForEachPort(opensm_->subn, [&](const osm_physp_t& port) {
    const osm_physp_t* peer = port.p_remote_physp;
    // A port that has never answered has no state in OpenSM's record, and may well be Active.
    const bool may_be_active =
        IsActive(port) || osm_physp_get_port_state(&port) == IB_LINK_NO_CHANGE;
    if (may_be_active && (peer == nullptr || !osm_physp_is_valid(peer))) {
      ports.push_back(IdOf(port));
    }
  });
  return ports;
}

std::vector<PortId> OpenSmSubnet::UnhealthyPorts() const {
  std::vector<PortId> ports;
  ForEachPort(opensm_->subn, [&](const osm_physp_t& port) {
    if (!osm_physp_is_healthy(&port)) ports.push_back(IdOf(port));
  });
  std::ranges::sort(ports);
  return ports;
}

void OpenSmSubnet::KeepPortStates(std::span<const PortId> ports) {
  kept_ports_.assign(ports.begin(), ports.end());
}

// OpenSM's link manager leaves a port alone only if OpenSM's record of that port says Down.
void OpenSmSubnet::OnLinkSetupStart() {
  for (const PortId id : std::exchange(kept_ports_, {})) {
    if (osm_physp_t* port = PortAt(opensm_->subn, id)) {
      hidden_states_.emplace_back(id, osm_physp_get_port_state(port));
      ib_port_info_set_port_state(&port->port_info, IB_LINK_DOWN);
    }
  }
}

void OpenSmSubnet::RestorePortStates() {
  for (const auto& [id, state] : std::exchange(hidden_states_, {})) {
    if (osm_physp_t* port = PortAt(opensm_->subn, id)) {
      ib_port_info_set_port_state(&port->port_info, state);
    }
  }
}

void OpenSmSubnet::OnSweepStart() {
  // The last sweep may have ended early.
  is_routing_ = false;
  if (std::exchange(has_cleared_need_update_, false)) opensm_->subn.need_update = 1;
  kept_ports_.clear();
  RestorePortStates();
}

}  // namespace mapperd::opensm
