// Turns user ids into login names. Unlike an id, a name means the same user on another cluster.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "mapperd/requests/loop_handle.h"

namespace mapperd::requests {

// Returns "#UID" for a user who has no name. Blocks for as long as the name service does.
absl::StatusOr<std::string> LookUpUserName(uid_t user);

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

}  // namespace mapperd::requests
