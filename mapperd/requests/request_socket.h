// Serves request.sock, on which local programs send the requests of common/requests/message.h. A
// connection carries one request and one reply. The client ends its request by shutting down its
// side for writing.
#pragma once

#include <map>

#include "common/base/listener.h"
#include "common/requests/message.h"
#include "mapperd/requests/loop_handle.h"

namespace mapperd::requests {

// Returns "#UID" for a user who has no name. Blocks for as long as the name service does.
absl::StatusOr<std::string> LookUpUserName(uid_t user);

// Turns user ids into login names. Unlike an id, a name means the same user on another cluster.
//
// Use it only on the loop's thread. The name service may hang, so each user is looked up on a
// detached thread, and an old name is served while it is being refreshed.
class UserNameCache {
 public:
  using LookUp = std::function<absl::StatusOr<std::string>(uid_t)>;

  // `on_update` is called on the loop after each look-up. Cancel `loop` before destroying this.
  UserNameCache(LoopHandle loop, LookUp look_up, std::function<void()> on_update)
      : loop_(std::move(loop)), look_up_(std::move(look_up)), on_update_(std::move(on_update)) {}

  // Returns nothing if the name is not known yet. Call it again after `on_update`.
  std::optional<absl::StatusOr<std::string>> Find(uid_t user, Clock::time_point now);

 private:
  struct Cached {
    std::optional<absl::StatusOr<std::string>> name;
    Clock::time_point refresh_at;
    Clock::time_point expires_at;  // By then the id may belong to somebody else.
    bool is_refreshing = false;
  };

  void Store(uid_t user, absl::StatusOr<std::string> name);

  const LoopHandle loop_;
  const LookUp look_up_;
  const std::function<void()> on_update_;
  std::map<uid_t, Cached> cache_;
  int threads_ = 0;
};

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
