// Routes every request that may need another daemon, by one rule: answer it here if this node can;
// else send it to the parent in the tree; and at the coordinator, if it names a peer cluster, send
// it there.
//
// Requests come from request.sock, the gRPC API, this node's children and peer clusters. Inside the
// router each is a ForwardedRequest. That holds either a message of api.proto (an API request) or a
// UserRequest of common/requests/message.h.
#pragma once

#include "common/config/settings.h"
#include "mapperd/requests/local_name_registry.h"
#include "mapperd/requests/name_directory.h"
#include "mapperd/requests/request_forwarder.h"

namespace mapperd::requests {

// Any thread may call it. It routes on the loop's thread, and gives slow answers to TaskQueues.
class RequestRouter {
 public:
  using Done = RequestForwarder::Done;

  struct Parts {
    EventLoop& loop;
    const Settings& settings;
    Role role = Role::kCandidate;
    RequestForwarder::Send send_to_node;                         // Must not block.
    std::function<void(std::string packed_names)> report_names;  // Must not block.
    // As PeerGateway::Ask.
    std::function<void(const std::string& cluster, std::string request, Done)> ask_peer;
    // Answers an API request on this node. It may block. Several threads may call it at once: those
    // that call Ask, and the TaskQueues of forwarded requests.
    std::function<absl::StatusOr<std::string>(const ForwardedRequest&)> answer_api;
    UserNameCache::LookUp look_up_user = LookUpUserName;
    Clock::duration parent_timeout = RequestForwarder::kTimeout;
  };

  explicit RequestRouter(Parts parts);
  ~RequestRouter() { Stop(); }

  // Restores this node's port names, and opens request.sock.
  absl::Status Listen();
  // Drops the requests in progress and all later ones. Nothing in Parts but the loop is used
  // afterwards, except that an Ask which this node is already answering runs to its end.
  void Stop();

  // Routes an API request of this node, and waits for the reply. If this node can answer, the
  // caller's thread does the work, and so waits behind no other request. Never call it on the loop.
  absl::StatusOr<std::string> Ask(ForwardedRequest request);
  // Routes a request of the peer cluster `origin`, whose certificate has been checked. `reply` is
  // called on the loop.
  void OnPeerRequest(const std::string& origin, const std::string& bytes,
                     std::function<void(std::string)> reply);

  // The events of the tree, as in Agent::Listeners.
  void SetLeading(bool is_leading);
  void SetParent(std::optional<ConnectionId> parent);
  void OnChildRequest(ConnectionId child, Role role, ForwardedRequest request);
  void OnParentReply(ForwardedReply reply);
  void OnReportedNames(std::vector<Bytes> reports);

 private:
  void OnLocalRequest(UserRequest request, const RequestSocket::Respond& respond);
  void Submit(const UserRequest& request, std::function<void(const Reply&)> done);

  // These run on the loop, and call `done` there.
  void Route(ForwardedRequest request, Done done);
  // Returns the reply if it is known at once. Otherwise it calls `done` later.
  std::optional<Reply> RouteAtCoordinator(const std::string& bytes, const Done& done);
  std::optional<Reply> AnswerHere(const UserRequest& request, const Done& done);
  // Runs `answer` on `queue`. Returns false if `user` has too much waiting there.
  bool AnswerLater(TaskQueue& queue, uid_t user,
                   std::function<absl::StatusOr<std::string>()> answer, const Done& done);

  bool CanAnswer(const ForwardedRequest& request) const;  // Only on the loop.
  bool IsForPeer(const Request& request) const;

  const Parts parts_;
  const LoopHandle tasks_{parts_.loop};
  std::atomic<std::size_t> child_bytes_posted_ = 0;  // Of requests that wait for the loop.

  // Only the loop's thread uses these.
  RequestForwarder forwarder_;
  std::optional<NameDirectory> directory_;  // Set while this node is the coordinator.
  bool is_stopped_ = false;

  // Stop destroys these.
  std::unique_ptr<RequestSocket> socket_;
  std::optional<LocalNameRegistry> local_names_;
  std::optional<TaskQueue> api_reads_{64};
  std::optional<TaskQueue> api_changes_{16};
  std::optional<TaskQueue> listings_{8};  // Lists names and hosts, for each account in turn.
};

}  // namespace mapperd::requests
