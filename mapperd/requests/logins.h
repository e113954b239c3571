// Turns user ids into login names, which unlike ids mean the same on another cluster.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>

#include "common/base/clock.h"
#include "mapperd/requests/inbox.h"

namespace mapperd::requests {

// "#UID" for a user who has no name. Takes as long as the name service does.
absl::StatusOr<std::string> LoginOf(uid_t user);

// For the thread that runs the inbox's tasks. The name service may hang, so each user is looked up
// on a thread that nobody waits for, and a name that was found serves for a while longer.
class Logins {
 public:
  using Source = std::function<absl::StatusOr<std::string>(uid_t)>;

  Logins(std::shared_ptr<Inbox> inbox, Source source)
      : inbox_(std::move(inbox)), source_(std::move(source)) {}

  // Nothing if it is not known yet: ask again after the inbox's next task.
  std::optional<absl::StatusOr<std::string>> Find(uid_t user, Clock::time_point now);

 private:
  struct Known {
    std::optional<absl::StatusOr<std::string>> name;
    Clock::time_point stale_at;
    Clock::time_point void_at;  // The id may have gone to somebody else by then.

    bool is_asked = false;
  };

  void Learn(uid_t user, absl::StatusOr<std::string> name);

  const std::shared_ptr<Inbox> inbox_;
  const Source source_;
  std::map<uid_t, Known> known_;
  int asking_ = 0;
};

}  // namespace mapperd::requests
