// The embassy of a candidate that lists peers. It uses the node's own TCP port.
#pragma once

#include "mapperd/cluster/links.h"
#include "mapperd/exchange/embassy.h"
#include "mapperd/host/board.h"
#include "mapperd/host/settings.h"

namespace mapperd::peers {

// Must outlive the links that it is given to. Its thread sleeps while nobody asks, and it keeps no
// connection open then. It notes on the board each peer whose last request failed.
class Embassy : public exchange::Embassy, public Links::Foreign {
 public:
  // Fails if the file of a peer's authority cannot be used.
  static absl::StatusOr<std::unique_ptr<Embassy>> Create(const std::vector<PeerCluster>& peers,
                                                         Board& board);
};

}  // namespace mapperd::peers
