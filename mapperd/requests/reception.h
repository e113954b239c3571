// The socket on which local programs ask. A connection carries one request, which ends when the
// client shuts its side down, and one reply.
#pragma once

#include <thread>

#include "common/base/listener.h"
#include "common/requests/message.h"
#include "mapperd/requests/logins.h"

namespace mapperd::requests {

// Has a thread of its own, which sleeps while nobody asks. Each user has a share of connections, of
// requests in hand and of requests a second, and beyond it waits behind nobody but themselves.
class Reception {
 public:
  // For any thread, at any time. `kept`, if any, stays open until the client has hung up.
  using Respond = std::function<void(const Reply&, Descriptor kept)>;
  using Handler = std::function<void(Petition, Respond)>;  // Must not block.

  static absl::StatusOr<std::unique_ptr<Reception>> Start(const std::filesystem::path& socket,
                                                          Handler handler,
                                                          Logins::Source logins = LoginOf);
  ~Reception();

 private:
  struct Visit {
    enum class Stage { kReading, kQueued, kInHand, kWriting, kParting, kOver };
    Descriptor socket;
    uid_t user = 0;
    Stage stage = Stage::kReading;
    Clock::time_point ends_at;
    std::string bytes;  // Of the request, and then of the reply.
    std::size_t written = 0;
    Request request;
    std::string cluster;  // That it names, in lower case. The request itself is handed on.
    Descriptor kept{-1};
  };

  Reception(Handler handler, Logins::Source logins)
      : handler_(std::move(handler)), logins_(inbox_, std::move(logins)) {}

  void Run(const std::stop_token& stop);
  void Welcome(Descriptor socket);
  void Sleep(Clock::time_point until);
  Clock::time_point HandOn(Clock::time_point now);  // Returns when to call it again.
  Respond ResponderOf(std::uint64_t number);
  static void Read(Visit& visit);
  static void Answer(Visit& visit, std::string reply);
  static void Write(Visit& visit);

  const Handler handler_;
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  Logins logins_;
  std::map<std::uint64_t, Visit> visits_;  // In the order of their arrival.
  std::uint64_t last_number_ = 0;
  std::map<uid_t, Clock::time_point> paid_at_;  // When each user's recent requests are paid off.
  std::jthread thread_;
  EventLoop loop_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace mapperd::requests
