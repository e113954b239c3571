// Carries a local client's request up the tree to a node that can answer it, and the answer back.
#pragma once

#include <functional>
#include <map>

#include "mapperd/cluster/wire.h"

namespace mapperd {

// For the node's thread.
class Errands {
 public:
  using Done = std::function<void(absl::StatusOr<std::string>)>;
  using Sender = std::function<void(LinkId, std::string)>;
  // Starts work on an errand that this node can answer, and calls `done` later on this thread.
  // False if it cannot.
  using Server = std::function<bool(const Errand&, Done done)>;

  Errands(Sender send, Server serve) : send_(std::move(send)), serve_(std::move(serve)) {}

  // Those that went to another parent fail.
  void SetParent(std::optional<LinkId> parent);
  void Run(Errand errand, Done done, Instant now);  // For this node.
  void OnErrand(LinkId child, Role role, Errand errand, Instant now);
  void OnReply(ErrandReply reply);  // From the parent.
  void Expire(Instant now);

 private:
  struct Waiting {
    Done done;
    bool changes = false;
    Instant expires_at;
  };

  // What one child has under way.
  struct Load {
    // Petitions for a peer cluster count apart, so that one which is down holds up no others.
    std::map<Errand::Kind, int> of_kind;
    std::map<std::pair<Errand::Kind, std::string>, int> of_account;
  };

  // Counts an errand of `child` in or out, and returns whether it is within the limits.
  bool Count(LinkId child, const Errand& errand, int change);
  bool Affords(LinkId child, std::size_t reply_bytes);
  void Fail(const std::function<bool(const Waiting&)>& is_lost);

  const Sender send_;
  const Server serve_;
  std::optional<LinkId> parent_;
  std::uint64_t last_number_ = 0;
  std::map<std::uint64_t, Waiting> waiting_;
  std::map<LinkId, Load> open_;
  std::map<LinkId, std::size_t> spent_;  // Bytes of large replies, in the present second.
  Instant spent_until_;
};

}  // namespace mapperd
