// Makes path records of a snapshot. They are in network byte order, as ibacm and the SA have them.
#pragma once

#include <infiniband/acm.h>

#include <optional>

#include "libmapclient/integrations/ibacm/local_map.h"

namespace mapclient::acm {

bool IsBlank(const ibv_gid& gid);

// The GID of the port that has a name or an IP address. Of a named host's ports, it is the one on
// the same rail as `own`. Empty if the map does not single one out.
std::optional<ibv_gid> Locate(const mapc_snapshot& snapshot, const OwnPort& own,
                              const acm_ep_addr_data& address);

// The record that the SA would give for `wanted`, whose zero fields are left open. Empty whenever
// the map is not sure of that. The snapshot must be one that OpenLocalMap does not doubt.
std::optional<ibv_path_record> RecordFor(const mapc_snapshot& snapshot, const OwnPort& own,
                                         const ibv_path_record& wanted);

}  // namespace mapclient::acm
