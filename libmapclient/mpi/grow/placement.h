// Picks hosts by name. A name may be any name that mapc_snapshot_find_name accepts.
#pragma once

#include "libmapclient/mpi/grow/grow_request.h"
#include "mapclient.hpp"

namespace mapclient::grow {

// Returns the `count` healthy hosts in `from` that are closest to `near`, spelt as in `from`.
// Returns an empty list if there are too few. Names that the map lacks are ignored.
Words PickHosts(const Snapshot& map, const Words& near, const Words& from, int count);

// Returns the entries of `names` that refer to the same host as an entry of `hosts`.
Words NamesOfHosts(const Snapshot& map, const Words& names, const Words& hosts);

// Removes the "CLUSTER/" prefix, if there is one.
inline std::string BareName(const std::string& name) { return name.substr(name.find('/') + 1); }

}  // namespace mapclient::grow
