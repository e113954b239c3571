// The embassy of a candidate that lists peers. It uses the node's own TCP port.
#pragma once

#include "common/config/settings.h"
#include "common/rpc/connections.h"
#include "mapperd/requests/embassy.h"
#include "mapperd/status/status_registry.h"

namespace mapperd::peers {

// Must outlive the links that it is given to. Its thread sleeps while nobody asks, and it keeps no
// connection open then. It notes on the board each peer whose last request failed.
class Embassy : public requests::Embassy, public Connections::Foreign {
 public:
  // Fails if the file of a peer's authority cannot be used.
  static absl::StatusOr<std::unique_ptr<Embassy>> Create(const std::vector<PeerCluster>& peers,
                                                         StatusRegistry& registry);
};

}  // namespace mapperd::peers
