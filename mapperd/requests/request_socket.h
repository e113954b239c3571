// Serves request.sock, on which local programs send the requests of common/requests/message.h. A
// connection carries one request and one reply. The client ends its request by shutting down its
// side for writing.
#pragma once

#include "common/base/listener.h"
#include "common/requests/message.h"
#include "mapperd/requests/user_name_cache.h"

namespace mapperd::requests {

// Each user has a quota of connections, of requests in progress and of requests per second. A user
// who exceeds a quota delays no other user.
class RequestSocket {
 public:
  // Any thread may call it, even after the socket is destroyed. The descriptor `keep_open`, if
  // any, is closed only once the client has hung up.
  using Respond = std::function<void(const Reply&, Descriptor keep_open)>;
  using Handler = std::function<void(UserRequest, Respond)>;  // Called on the loop.

  static absl::StatusOr<std::unique_ptr<RequestSocket>> Start(
      EventLoop& loop, const std::filesystem::path& path, Handler handler,
      UserNameCache::LookUp look_up_user = LookUpUserName);
  ~RequestSocket();

 private:
  enum class Stage {
    kReading,
    kQueued,  // Waits for the user's quota or the user's name.
    kHandling,
    kWriting,
    kAwaitingHangUp,  // Only while there is a descriptor to keep open.
    kClosed,
  };
  struct Session {
    Descriptor socket;
    EventLoop::Source watch;
    uid_t user = 0;
    Stage stage = Stage::kReading;
    Clock::time_point deadline;
    std::string bytes;  // First the request, and then the reply.
    std::size_t written = 0;
    Request request;
    std::string cluster;  // The request's, in lower case. `request` itself moves to the handler.
    Descriptor keep_open;
  };

  RequestSocket(EventLoop& loop, Handler handler, UserNameCache::LookUp look_up_user);

  void Accept(Descriptor socket, uid_t user);
  // Drops the sessions that are over, starts those that may start, and sets the timer.
  void Update();
  // Returns when a request that the rate limit holds back may start, or kNever.
  Clock::time_point StartQueued(Clock::time_point now);
  Respond ResponderFor(std::uint64_t session_id);
  static void Enter(Session& session, Stage stage);
  static void OnReady(Session& session);
  static void Read(Session& session);
  static void StartReply(Session& session, std::string reply);
  static void Write(Session& session);

  EventLoop& loop_;
  const LoopHandle tasks_{loop_};
  const Handler handler_;
  std::unique_ptr<Listener> listener_;

  // Only the loop's thread uses these.
  UserNameCache user_names_;
  std::map<std::uint64_t, Session> sessions_;  // In the order of their arrival.
  std::uint64_t last_session_id_ = 0;
  std::map<uid_t, Clock::time_point> bucket_empty_at_;  // Each user's leaky bucket.
  EventLoop::Source timer_;
};

}  // namespace mapperd::requests
