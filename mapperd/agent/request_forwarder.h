// Carries a local client's request up the tree to a node that can answer it, and the answer back.
#pragma once

#include <functional>
#include <map>

#include "mapperd/agent/tree_codec.h"

namespace mapperd {

// For the node's thread.
class RequestForwarder {
 public:
  using Done = std::function<void(absl::StatusOr<std::string>)>;
  using Sender = std::function<void(ConnectionId, std::string)>;
  // Starts work on an errand that this node can answer, and calls `done` later on this thread.
  // False if it cannot.
  using Server = std::function<bool(const ForwardedRequest&, Done done)>;

  RequestForwarder(Sender send, Server serve) : send_(std::move(send)), serve_(std::move(serve)) {}

  // Those that went to another parent fail.
  void SetParent(std::optional<ConnectionId> parent);
  void Run(ForwardedRequest errand, Done done, Instant now);  // For this node.
  void OnErrand(ConnectionId child, Role role, ForwardedRequest errand, Instant now);
  void OnReply(ForwardedReply reply);  // From the parent.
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
    std::map<ForwardedRequest::Kind, int> of_kind;
    std::map<std::pair<ForwardedRequest::Kind, std::string>, int> of_account;
  };

  // Counts an errand of `child` in or out, and returns whether it is within the limits.
  bool Count(ConnectionId child, const ForwardedRequest& errand, int change);
  bool Affords(ConnectionId child, std::size_t reply_bytes);
  void Fail(const std::function<bool(const Waiting&)>& is_lost);

  const Sender send_;
  const Server serve_;
  std::optional<ConnectionId> parent_;
  std::uint64_t last_number_ = 0;
  std::map<std::uint64_t, Waiting> waiting_;
  std::map<ConnectionId, Load> open_;
  std::map<ConnectionId, std::size_t> spent_;  // Bytes of large replies, in the present second.
  Instant spent_until_;
};

}  // namespace mapperd
