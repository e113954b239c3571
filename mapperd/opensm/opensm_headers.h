// OpenSM's headers, which are not valid C++, and helpers for its types. Only the sources of this
// folder may include this file.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/fabric/paths.h"

// osm_config.h decides the layout of OpenSM's structures, yet not all of its headers include it.
#include <opensm/osm_config.h>

// osm_event_plugin_t has a member of this name.
#define delete destroy
extern "C" {  // The header on congestion control lacks this.
#include <opensm/osm_opensm.h>
}
#undef delete
#include <opensm/osm_db_pack.h>
#include <opensm/osm_inform.h>
#include <opensm/osm_msgdef.h>
#include <opensm/osm_partition.h>
#include <opensm/osm_remote_sm.h>
#include <opensm/osm_ucast_cache.h>
#include <opensm/osm_version.h>
#undef FDR10  // Our protocol buffers have a speed of this name.

// OpenSM exports these functions, but none of its headers declares them.
extern "C" {
void osm_drop_mgr_process(osm_sm_t* sm);
void osm_guid_mgr_process(osm_sm_t* sm);
int osm_link_mgr_process(osm_sm_t* sm, std::uint8_t state);
int osm_mcast_mgr_process(osm_sm_t* sm, boolean_t all_groups);
int osm_pkey_mgr_process(osm_opensm_t* opensm);
int osm_qos_setup(osm_opensm_t* opensm);
void osm_reset_switch_state_change_bit(osm_opensm_t* opensm);
void osm_si_rcv_process(void* sm, void* wrapped_mad);
}

namespace mapperd::opensm {

inline constexpr char kEngineName[] = "mapperd";

// A local sweep depends on the details of OpenSM's discovery, so it needs a release that was
// tested.
inline constexpr bool kSupportsLocalSweeps = std::string_view(OSM_VERSION) == "OpenSM 3.3.23";

inline Guid ToGuid(ib_net64_t guid) { return Guid{cl_ntoh64(guid)}; }
inline Guid GuidOf(const osm_node_t& node) { return ToGuid(osm_node_get_node_guid(&node)); }
inline PortId IdOf(const osm_physp_t& port) {
  return {GuidOf(*port.p_node), PortNum{port.port_num}};
}

template <typename Item>
std::vector<Item*> ItemsOf(const cl_qmap_t& map) {
  std::vector<Item*> items;
  for (cl_map_item_t* item = cl_qmap_head(&map); item != cl_qmap_end(&map);
       item = cl_qmap_next(item)) {
    items.push_back(reinterpret_cast<Item*>(item));
  }
  return items;
}

// Null if the node has no such port. OpenSM's own function does not check the number.
inline osm_physp_t* PortOf(osm_node_t& node, unsigned number) {
  return number < osm_node_get_num_physp(&node) ? osm_node_get_physp_ptr(&node, number) : nullptr;
}

// Calls `visit` for each of the node's ports that can have a cable.
template <typename Visit>
void ForEachPortOf(osm_node_t& node, const Visit& visit) {
  for (unsigned number = 1; number < osm_node_get_num_physp(&node); ++number) {
    if (osm_physp_t* port = osm_node_get_physp_ptr(&node, number)) visit(*port);
  }
}

// The way to a switch: `route`, or OpenSM's own directed route if `route` is null or too long.
inline osm_dr_path_t PathOf(osm_node_t& node, const DirectedRoute* route) {
  if (route == nullptr || route->size() > kMaxDirectedHops) {
    return *osm_physp_get_dr_path_ptr(osm_node_get_physp_ptr(&node, 0));
  }
  osm_dr_path_t path{.hop_count = static_cast<std::uint8_t>(route->size())};
  std::ranges::transform(*route, path.path + 1, Raw<PortNum>);
  return path;
}

// Null if OpenSM has no such switch.
inline osm_switch_t* SwitchOf(const osm_opensm_t& opensm, Guid node) {
  return osm_get_switch_by_guid(&opensm.subn, cl_hton64(Raw(node)));
}

}  // namespace mapperd::opensm
