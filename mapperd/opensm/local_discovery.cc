#include "mapperd/opensm/local_discovery.h"

#include <algorithm>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/opensm/opensm_headers.h"

namespace mapperd::opensm {
namespace {

using NodeSet = absl::flat_hash_set<const osm_node_t*>;

absl::Status Unusual(const osm_node_t& node, std::string_view what) {
  return absl::AbortedError(fmt::format("switch {} {}", ToString(GuidOf(node)), what));
}

// OpenSM's record may say Armed for a port that has become Active by itself.
std::uint8_t CoarseStateOf(const osm_physp_t& port) {
  return std::min<std::uint8_t>(osm_physp_get_port_state(&port), IB_LINK_ARMED);
}

// Whether the records of a switch port's link fit together. A port in Init may have no peer for
// long, as while an adapter's firmware starts.
bool IsConsistent(const osm_physp_t& port) {
  const osm_physp_t* peer = port.p_remote_physp;
  if (peer == nullptr) return CoarseStateOf(port) <= IB_LINK_INIT;
  return CoarseStateOf(port) == CoarseStateOf(*peer) &&
         peer->p_node->physp_discovered[peer->port_num] != 0;
}

// The other subnet managers, each with its priority and state.
std::vector<std::pair<ib_net64_t, std::uint8_t>> OtherManagers(const osm_subn_t& subnet) {
  std::vector<std::pair<ib_net64_t, std::uint8_t>> managers;
  for (const osm_remote_sm_t* manager : ItemsOf<osm_remote_sm_t>(subnet.sm_guid_tbl)) {
    managers.emplace_back(manager->smi.guid, manager->smi.pri_state);
  }
  return managers;
}

// Sets OpenSM's flags as if a discovery had found every node unchanged.
void MarkAllUnchanged(const osm_subn_t& subnet) {
  for (osm_node_t* node : ItemsOf<osm_node_t>(subnet.node_guid_tbl)) {
    if (node->sw != nullptr) node->sw->need_update = 0;
    ForEachPortOf(*node, [&](osm_physp_t& port) {
      const std::uint8_t state = osm_physp_get_port_state(&port);
      // The flag makes OpenSM write a port's P_Key and QoS tables even if they are right.
      if (state != IB_LINK_INIT) port.need_update = 0;
      // OpenSM refuses a new link to a port that it has found Down in the same discovery.
      if (state == IB_LINK_DOWN && node->sw != nullptr) node->physp_discovered[port.port_num] = 0;
    });
    if (node->sw != nullptr) osm_node_get_physp_ptr(node, 0)->need_update = 0;
  }
}

// OpenSM reads a switch whose discovery_count is 0, and later drops whatever has not answered.
void MarkUndiscovered(osm_subn_t& subnet, osm_node_t& node) {
  node.discovery_count = 0;
  std::fill_n(node.physp_discovered, node.physp_tbl_size, 0);
  osm_get_port_by_guid(&subnet, node.node_info.port_guid)->discovery_count = 0;
  node.sw->need_update = 1;
  ForEachPortOf(node, [&](const osm_physp_t& port) {
    const osm_physp_t* peer = port.p_remote_physp;
    // A switch is never asked what lies behind the port by which OpenSM reaches it.
    if (peer == nullptr || peer->p_node->sw != nullptr || peer->port_guid == subnet.sm_port_guid) {
      return;
    }
    osm_node_t& adapter = *peer->p_node;
    osm_get_port_by_guid(&subnet, peer->port_guid)->discovery_count = 0;
    adapter.physp_discovered[peer->port_num] = 0;
    adapter.discovery_count =
        std::count(adapter.physp_discovered, adapter.physp_discovered + adapter.physp_tbl_size, 1);
  });
}

// Gives each port a shortest directed route over the links that OpenSM now knows, as a full
// discovery would. Fails if those links do not lead to every switch.
absl::Status RenewDirectedRoutes(const osm_subn_t& subnet) {
  osm_physp_t* own = osm_get_port_by_guid(&subnet, subnet.sm_port_guid)->p_physp;
  std::vector<std::pair<osm_node_t*, osm_dr_path_t>> queue;
  NodeSet reached;
  const auto cross = [&](const osm_physp_t& port, osm_dr_path_t path) {
    osm_physp_t* peer = port.p_remote_physp;
    if (peer == nullptr || peer == own || path.hop_count >= kMaxDirectedHops) return;
    path.path[++path.hop_count] = port.port_num;
    if (peer->p_node->sw == nullptr) {
      peer->dr_path = path;
    } else if (reached.insert(peer->p_node).second) {
      queue.emplace_back(peer->p_node, path);
    }
  };
  if (own->p_node->sw == nullptr) {
    cross(*own, {});
  } else {
    reached.insert(own->p_node);
    queue.emplace_back(own->p_node, osm_dr_path_t{});
  }
  for (std::size_t i = 0; i < queue.size(); ++i) {
    osm_node_t& node = *queue[i].first;
    const osm_dr_path_t path = queue[i].second;
    osm_node_get_physp_ptr(&node, 0)->dr_path = path;
    ForEachPortOf(node, [&](osm_physp_t& port) {
      port.dr_path = path;
      cross(port, path);
    });
  }
  for (const osm_switch_t* handle : ItemsOf<osm_switch_t>(subnet.sw_guid_tbl)) {
    if (!reached.contains(handle->p_node)) return Unusual(*handle->p_node, "has been cut off");
  }
  return absl::OkStatus();
}

struct NodeInfoRequest {
  osm_node_t* node = nullptr;
  osm_dr_path_t path{};
  osm_madw_context_t context{};
};

// The request must name the link by which it arrives. Otherwise OpenSM would take a switch that has
// replaced `node` for its own node. Returns nothing unless OpenSM's links lead to `node` this way.
std::optional<NodeInfoRequest> RequestAlong(const osm_subn_t& subnet, osm_node_t& node,
                                            const osm_dr_path_t& path) {
  NodeInfoRequest request{&node, path};
  osm_node_t* at = osm_get_port_by_guid(&subnet, subnet.sm_port_guid)->p_node;
  for (const std::uint8_t number : std::span(path.path + 1, path.hop_count)) {
    const osm_physp_t* exit = PortOf(*at, number);
    if (exit == nullptr || exit->p_remote_physp == nullptr) return std::nullopt;
    request.context.ni_context = {.node_guid = osm_node_get_node_guid(at), .port_num = number};
    at = exit->p_remote_physp->p_node;
  }
  return at == &node ? std::optional(request) : std::nullopt;
}

class LocalDiscovery {
 public:
  LocalDiscovery(osm_opensm_t& opensm, const SwitchPaths& paths) : opensm_(opensm), paths_(paths) {
    for (const osm_switch_t* handle : ItemsOf<osm_switch_t>(opensm.subn.sw_guid_tbl)) {
      unread_.insert(handle->p_node);
    }
  }

  absl::Status StartReading(const std::vector<osm_node_t*>& switches) {
    std::vector<NodeInfoRequest> requests;
    for (osm_node_t* node : switches) {
      const auto known = paths_.find(GuidOf(*node));
      if (known == paths_.end()) return Unusual(*node, "is not known to be alive");
      // The daemon's route may take a new link, which OpenSM has yet to find.
      auto request = RequestAlong(opensm_.subn, *node, PathOf(*node, &known->second.route));
      if (!request) request = RequestAlong(opensm_.subn, *node, PathOf(*node, nullptr));
      if (!request) return Unusual(*node, "has lost its directed route");
      requests.push_back(*request);
    }
    for (const auto& [node, path, context] : requests) {
      unread_.erase(node);
      MarkUndiscovered(opensm_.subn, *node);
      osm_req_get(&opensm_.sm, &path, IB_MAD_ATTR_NODE_INFO, 0, FALSE,
                  ib_port_info_get_m_key(&osm_node_get_physp_ptr(node, 0)->port_info), 0,
                  CL_DISP_MSGID_NONE, &context);
    }
    return absl::OkStatus();
  }

  // Call it once every SMP has ended. Returns the switches at the far ends of links that changed.
  absl::StatusOr<std::vector<osm_node_t*>> FindOutdated() const {
    std::vector<osm_node_t*> outdated;
    for (osm_node_t* node : ItemsOf<osm_node_t>(opensm_.subn.node_guid_tbl)) {
      if (osm_node_get_type(node) != IB_NODE_TYPE_SWITCH) continue;
      const bool is_read = !unread_.contains(node);
      if (is_read && std::count(node->physp_discovered,
                                node->physp_discovered + node->physp_tbl_size, 0) > 0) {
        return Unusual(*node, "has not answered");
      }
      bool is_consistent = true;
      ForEachPortOf(*node, [&](const osm_physp_t& port) {
        // That switch is about to be read, and the link is judged afterwards.
        const bool leads_to_unread =
            port.p_remote_physp != nullptr && unread_.contains(port.p_remote_physp->p_node);
        is_consistent &= (is_read && leads_to_unread) || IsConsistent(port);
      });
      if (is_consistent) continue;
      if (is_read) return Unusual(*node, "has a silent neighbour, or a link that is changing");
      outdated.push_back(node);
    }
    return outdated;
  }

 private:
  osm_opensm_t& opensm_;
  const SwitchPaths& paths_;
  NodeSet unread_;  // The switches that were known at the start, and have not been read since.
};

}  // namespace

absl::Status DiscoverLocally(osm_opensm& opensm, OpenSmSubnet& subnet, const LocalSweep& sweep) {
  std::unique_lock lock(subnet);
  const auto managers = OtherManagers(opensm.subn);
  MarkAllUnchanged(opensm.subn);
  LocalDiscovery discovery(opensm, *sweep.paths);
  std::vector<osm_node_t*> switches;
  for (const Guid node : sweep.switches) {
    if (const osm_switch_t* handle = SwitchOf(opensm, node)) switches.push_back(handle->p_node);
  }
  while (!switches.empty()) {
    RETURN_IF_ERROR(discovery.StartReading(switches));
    lock.unlock();
    subnet.WaitUntilQuiet();
    lock.lock();
    if (subnet.IsExiting() || subnet.IsSweepDue())
      return absl::AbortedError("a full sweep was already due");
    ASSIGN_OR_RETURN(switches, discovery.FindOutdated());
  }
  if (!subnet.IsMaster() || OtherManagers(opensm.subn) != managers) {
    return absl::AbortedError("the subnet managers have changed");
  }
  return RenewDirectedRoutes(opensm.subn);
}

}  // namespace mapperd::opensm
