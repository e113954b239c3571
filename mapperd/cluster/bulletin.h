// Posts on the board how a node stands in the cluster.
#pragma once

#include <map>

#include "mapperd/agreement/relay.h"
#include "mapperd/host/board.h"
#include "mapperd/trust/credential.h"

namespace mapperd {

// For the node's thread.
class Bulletin {
 public:
  Bulletin(Board& board, std::string host_name) : board_(board), host_name_(std::move(host_name)) {}

  void ShowTree(const Relay& relay, Instant now);  // Cheap if nothing has changed.
  Instant NextShow(Instant now) const;
  void ShowLag(const Relay& relay, Instant now);
  void ShowVerdict(const Verdict& verdict, bool is_installed);  // Another node's.
  // Also takes up a replaced credential. `now` is empty if no clock can be believed.
  void ShowCredential(Keyring& keyring, std::optional<Time> now);

 private:
  Board& board_;
  const std::string host_name_;
  Instant unled_since_ = tree::kNoTime;
  std::map<std::string, std::string> troubles_;  // The latest with each of a few addresses.
};

}  // namespace mapperd
