#include "mapperd/opensm/local_sweeper.h"

#include <algorithm>
#include <mutex>

#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/opensm/local_discovery.h"
#include "mapperd/opensm/opensm_headers.h"

namespace mapperd::opensm {

void LocalSweeper::Run(const LocalSweep& sweep) {
  const Clock::time_point start = Clock::now();
  const absl::Status status = RunSteps(sweep);
  if (subnet_.IsExiting()) return;
  if (!status.ok()) {
    subnet_.Log("a full sweep follows the local one: " + std::string(status.message()));
    const std::lock_guard lock(subnet_);
    return subnet_.StartSweep();
  }
  const osm_subn_t& subnet = opensm_.subn;
  osm_dump_all(&opensm_);
  osm_db_store(subnet.p_g2m, subnet.opt.fsync_high_avail_files);
  osm_db_store(subnet.p_neighbor, subnet.opt.fsync_high_avail_files);
  osm_opensm_report_event(&opensm_, OSM_EVENT_ID_SUBNET_UP, nullptr);
  const std::chrono::duration<double, std::milli> took = Clock::now() - start;
  subnet_.Log(fmt::format("local sweep done: {} changed switches, {:.0f} ms", sweep.switches.size(),
                          took.count()));
}

absl::Status LocalSweeper::RunSteps(const LocalSweep& sweep) {
  RETURN_IF_ERROR(DiscoverLocally(opensm_, subnet_, sweep));
  osm_opensm_report_event(&opensm_, OSM_EVENT_ID_HEAVY_SWEEP_DONE, nullptr);
  osm_drop_mgr_process(&opensm_.sm);
  osm_reset_switch_state_change_bit(&opensm_);
  osm_pkey_mgr_process(&opensm_);
  RETURN_IF_ERROR(FinishStep());
  osm_lid_mgr_process_sm(&opensm_.sm.lid_mgr);  // It also finds the free LIDs.
  osm_lid_mgr_process_subnet(&opensm_.sm.lid_mgr);
  RETURN_IF_ERROR(FinishStep());
  ASSIGN_OR_RETURN(const bool has_rerouted, WriteTables());
  RETURN_IF_ERROR(ActivateLinks(has_rerouted));
  osm_congestion_control_setup(&opensm_);
  osm_congestion_control_wait_pending_transactions(&opensm_);
  AnnounceNewPorts();
  return FinishStep();
}

// Waits for the answers to the SMPs that a step has sent.
absl::Status LocalSweeper::FinishStep() const {
  subnet_.WaitUntilQuiet();
  if (subnet_.IsExiting() || !subnet_.IsMaster())
    return absl::AbortedError("OpenSM is no longer the master");
  return opensm_.subn.subnet_initialization_error ? absl::AbortedError("a request has failed")
                                                  : absl::OkStatus();
}

// Writes the LFTs and the QoS tables. Returns whether the routing engine has run.
absl::StatusOr<bool> LocalSweeper::WriteTables() {
  osm_ucast_mgr_t& manager = opensm_.sm.ucast_mgr;
  // Unlike the engine's run, the cache's takes no lock, and a wave may be changing the LFTs.
  std::unique_lock lock(subnet_);
  const bool needs_engine = !manager.cache_valid || osm_ucast_cache_process(&manager) != 0;
  lock.unlock();
  if (needs_engine && osm_ucast_mgr_process(&manager) != 0) {
    osm_ucast_cache_invalidate(&manager);
    return absl::AbortedError("there are no routes to write yet");
  }
  if (subnet_.IsExiting()) return absl::AbortedError("OpenSM is exiting");
  osm_qos_setup(&opensm_);
  subnet_.WaitUntilQuiet();
  opensm_.subn.ignore_existing_lfts = FALSE;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): this event's data is a number.
  void* const kind_of_routing = reinterpret_cast<void*>(UCAST_ROUTING_HEAVY_SWEEP);
  osm_opensm_report_event(&opensm_, OSM_EVENT_ID_UCAST_ROUTING_DONE, kind_of_routing);
  return needs_engine;
}

// OpenSM's multicast manager writes to every switch. That can wait until the links are Active,
// unless the switches or their cables have changed. OpenSM runs it by itself for members that left.
absl::Status LocalSweeper::ActivateLinks(bool has_rerouted) {
  const bool rebuilds_groups = has_rerouted || HasInactiveSwitchLink();
  const std::vector<Lid> groups = rebuilds_groups ? std::vector<Lid>() : GroupsOfInactivePorts();
  if (rebuilds_groups && !opensm_.subn.opt.disable_multicast)
    osm_mcast_mgr_process(&opensm_.sm, TRUE);
  osm_guid_mgr_process(&opensm_.sm);
  for (const std::uint8_t state : {IB_LINK_NO_CHANGE, IB_LINK_ARMED, IB_LINK_ACTIVE}) {
    RETURN_IF_ERROR(FinishStep());
    osm_link_mgr_process(&opensm_.sm, state);
  }
  RETURN_IF_ERROR(FinishStep());
  const std::lock_guard lock(subnet_);
  for (const Lid group : groups) osm_sm_reroute_mlid(&opensm_.sm, cl_hton16(Raw(group)));
  return absl::OkStatus();
}

// A link that an earlier sweep has kept in Init is no change of the cables, but groups may need it.
bool LocalSweeper::HasInactiveSwitchLink() const {
  const std::lock_guard lock(subnet_);
  return !std::ranges::all_of(subnet_.Links(), &SwitchLink::is_active);
}

// A port that was not dropped keeps its groups, and may have been plugged in somewhere else.
std::vector<Lid> LocalSweeper::GroupsOfInactivePorts() const {
  const std::lock_guard lock(subnet_);
  std::vector<Lid> groups;
  for (const osm_port_t* port : ItemsOf<osm_port_t>(opensm_.subn.port_guid_tbl)) {
    if (port->p_node->sw != nullptr || osm_physp_get_port_state(port->p_physp) == IB_LINK_ACTIVE) {
      continue;
    }
    for (const cl_list_item_t* item = cl_qlist_head(&port->mcm_list);
         item != cl_qlist_end(&port->mcm_list); item = cl_qlist_next(item)) {
      const auto* member = reinterpret_cast<const osm_mcm_port_t*>(
          reinterpret_cast<const char*>(item) - offsetof(osm_mcm_port_t, list_item));
      groups.push_back(Lid{cl_ntoh16(member->mgrp->mlid)});
    }
  }
  return groups;
}

// Tells the SA's subscribers of each new port, by trap 64 (IBA C14-72.1.1). OpenSM does not export
// its own function for this.
void LocalSweeper::AnnounceNewPorts() {
  const std::lock_guard lock(subnet_);
  osm_subn_t& subnet = opensm_.subn;
  const auto gid_of = [&](ib_net64_t guid) {
    return ib_gid_t{.unicast = {subnet.opt.subnet_prefix, guid}};
  };
  constexpr std::uint8_t kIsGeneric = 0x80;
  constexpr std::uint32_t kFromClassManager = 4;
  for (osm_port_t* port : ItemsOf<osm_port_t>(subnet.port_guid_tbl)) {
    if (std::exchange(port->is_new, 0U) == 0) continue;
    ib_mad_notice_attr_t notice{};
    notice.generic_type = kIsGeneric | IB_NOTICE_TYPE_SUBN_MGMT;
    ib_notice_set_prod_type_ho(&notice, kFromClassManager);
    notice.g_or_v.generic.trap_num = cl_hton16(SM_GID_IN_SERVICE_TRAP);
    notice.issuer_lid = subnet.sm_base_lid;
    notice.issuer_gid = gid_of(subnet.sm_port_guid);
    notice.data_details.ntc_64_67.gid = gid_of(port->guid);
    osm_report_notice(&opensm_.log, &subnet, &notice);
  }
}

}  // namespace mapperd::opensm
