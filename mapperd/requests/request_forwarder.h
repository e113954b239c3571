// The tree's part in routing a request: it admits the requests of children, sends requests to the
// parent, and carries the replies back.
#pragma once

#include <functional>
#include <map>

#include "common/base/event_loop.h"
#include "mapperd/agent/tree_codec.h"

namespace mapperd::requests {

// Use it only on the loop's thread.
class RequestForwarder {
 public:
  using Done = std::function<void(absl::StatusOr<std::string>)>;
  using Send = std::function<void(ConnectionId, std::string)>;
  using Handler = std::function<void(ForwardedRequest, Done)>;

  // How long the parent has to reply, unless the request is an admin's change. It is shorter than
  // the clients' kReplyTimeout, so that a client learns the cause.
  static constexpr std::chrono::seconds kTimeout{20};

  // `handler` gets each request of a child that is admitted.
  RequestForwarder(EventLoop& loop, Send send, Handler handler, Clock::duration timeout = kTimeout)
      : loop_(loop), send_(std::move(send)), handler_(std::move(handler)), timeout_(timeout) {}

  // Calls `done` once: with the parent's reply, or with Unavailable if there is no parent, the
  // parent changes or the time runs out.
  void SendToParent(ForwardedRequest request, Done done);
  void SetParent(std::optional<ConnectionId> parent);
  void OnParentReply(ForwardedReply reply);

  // Refuses the request if the child's role does not allow it, or the child is over a quota.
  void OnChildRequest(ConnectionId child, Role role, ForwardedRequest request, Instant now);

 private:
  struct Pending {
    Done done;
    EventLoop::Source timer;
    bool is_change = false;
  };

  // One child's requests in progress. API requests count together, under kUnknown. Requests for a
  // peer cluster count apart, so that a peer that is down holds up no other request.
  struct Load {
    std::map<ForwardedRequest::Kind, int> by_kind;
    std::map<std::pair<ForwardedRequest::Kind, std::string>, int> by_account;
  };

  // Adds `change` to the child's load, and returns whether the load is then within the quotas.
  bool AddLoad(ConnectionId child, const ForwardedRequest& request, int change);
  // Counts a reply against the child's bandwidth, and returns whether it may be sent.
  bool AdmitReply(ConnectionId child, std::size_t bytes);
  void Fail(std::uint64_t number);

  EventLoop& loop_;
  const Send send_;
  const Handler handler_;
  const Clock::duration timeout_;
  std::optional<ConnectionId> parent_;
  std::uint64_t last_number_ = 0;
  std::map<std::uint64_t, Pending> pending_;
  std::map<ConnectionId, Load> loads_;
  std::map<ConnectionId, std::size_t> large_reply_bytes_;  // In the current second.
  Instant second_ends_at_;
};

}  // namespace mapperd::requests
