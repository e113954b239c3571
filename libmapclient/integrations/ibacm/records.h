// Builds path records from a snapshot. Records are in network byte order, as ibacm and the SA use
// them.
#pragma once

#include <infiniband/acm.h>

#include <optional>

#include "libmapclient/integrations/ibacm/local_map.h"

namespace mapclient::acm {

bool IsBlank(const ibv_gid& gid);

// Returns the GID for a host name or an IP address. If a named host has several ports, it chooses
// the port on the same rail as `own`. Returns nothing unless the map identifies exactly one port.
std::optional<ibv_gid> FindGid(const mapc_snapshot& snapshot, const OwnPort& own,
                               const acm_ep_addr_data& address);

// Returns the record that the SA would give for `wanted`, in which zero fields match anything.
// Returns nothing unless the map is certain of that record. The snapshot must come from a LocalMap
// whose why_no_paths is null.
std::optional<ibv_path_record> RecordFor(const mapc_snapshot& snapshot, const OwnPort& own,
                                         const ibv_path_record& wanted);

}  // namespace mapclient::acm
