// Follows a daemon's maps, from one connection to the next.
#pragma once

#include "libmapclient/module/call.h"

namespace mapclient {

// As Module::Follow, on the calling thread, until `stop` is requested.
void FollowMaps(const std::stop_token& stop, const Target& target, FetchedMap::Files held,
                const Module::Listener& listener);

}  // namespace mapclient
