// OpenSM's headers, which are not valid C++, and helpers for its types. Only the sources of this
// folder may include this file.
#pragma once

#include <vector>

#include "core/fabric/ids.h"

// osm_config.h decides the layout of OpenSM's structures, yet not all of its headers include it.
#include <opensm/osm_config.h>

// osm_event_plugin_t has a member of this name.
#define delete destroy
#include <opensm/osm_opensm.h>
#undef delete
#include <opensm/osm_db_pack.h>
#include <opensm/osm_partition.h>
#include <opensm/osm_ucast_cache.h>
#include <opensm/osm_version.h>
#undef FDR10  // Our protocol buffers have a speed of this name.

namespace mapperd::opensm {

inline constexpr char kEngineName[] = "mapperd";

inline Guid ToGuid(ib_net64_t guid) { return Guid{cl_ntoh64(guid)}; }

template <typename Item>
std::vector<Item*> ItemsOf(const cl_qmap_t& map) {
  std::vector<Item*> items;
  for (cl_map_item_t* item = cl_qmap_head(&map); item != cl_qmap_end(&map);
       item = cl_qmap_next(item)) {
    items.push_back(reinterpret_cast<Item*>(item));
  }
  return items;
}

// Null if OpenSM has no such switch.
inline osm_switch_t* SwitchOf(const osm_opensm_t& opensm, Guid node) {
  return osm_get_switch_by_guid(&opensm.subn, cl_hton64(Raw(node)));
}

}  // namespace mapperd::opensm
