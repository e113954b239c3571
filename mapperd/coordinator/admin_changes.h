// Takes an admin's changes, such as drains and rollbacks, from the API's threads to the committer.
#pragma once

#include <future>

#include "core/commit/decide.h"
#include "mapperd/coordinator/committer.h"

namespace mapperd {

class AdminChanges {
 public:
  struct Parts {
    const Settings& settings;
    Store& history;
    Committer& committer;
    std::function<void()> wake;          // ProposeWaiting has work to do.
    std::function<void()> on_new_homes;  // A rebalance or a rollback has been committed.
  };
  explicit AdminChanges(Parts parts) : parts_(std::move(parts)) {}

  // Blocks until the change is committed, refused or in doubt. Any thread but the coordinator's may
  // call it. The caller's thread computes the routes, so that repairs go on meanwhile.
  absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change);

  // Only for the coordinator's thread. Proposes the waiting changes, or refuses them if
  // `sees_fabric` is false.
  void ProposeWaiting(bool sees_fabric);
  // Refuses the waiting changes, and every later one.
  void Stop();

 private:
  // Empty if a change in the fabric came first, so that the admin's change must be decided again.
  using Answer = std::optional<absl::StatusOr<ChangeOutcome>>;
  struct Request {
    commit::MapPtr base;  // The map that `decide` needs, or null if any map will do.
    std::function<absl::StatusOr<Decision>(const Map&)> decide;
    Stopwatch stopwatch;
    std::shared_ptr<std::promise<Answer>> answer = std::make_shared<std::promise<Answer>>();
  };

  absl::StatusOr<std::vector<Routing>> RoutingsWantedBy(const AdminChange& change) const;
  Answer Submit(Request request);
  absl::Status Propose(Request& request, bool sees_fabric);

  const Parts parts_;
  Mutex mutex_;
  std::vector<Request> waiting_ ABSL_GUARDED_BY(mutex_);
  bool is_stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace mapperd
