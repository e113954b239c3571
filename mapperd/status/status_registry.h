// Collects the DaemonStatus that `mapctl status` and the metrics show. Each part of the daemon
// posts its own fields, problems and notes here.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/base/log.h"
#include "common/base/mutex.h"
#include "common/base/task_queue.h"
#include "core/fabric/daemon_status.h"

namespace mapperd {

// Any thread may call any method. A problem or note is logged once, when it appears. A thread of
// the registry's own writes those lines, so a blocked stderr delays no caller.
class StatusRegistry {
 public:
  // The source of a post. Each post replaces the earlier problems, or notes, of its topic. The
  // status lists the topics in this order, which puts causes before their effects.
  enum class Topic {
    kCredential,
    kPort,
    kInventory,
    kElection,
    kTree,
    kProvisional,
    kStore,
    kRound,
    kCompaction,
    kManager,
    kMKeys,
    kSilentSwitches,
    kInstall,
    kRoutes,
    kUnhealthyLinks,
    kHomeRoutes,
    kAdaptive,
    kNotices,
    kDuplicates,
    kDrift,
    kAdvice,
    kMapCompiler,
    kMapFile,
    kSavedMap,
    kNodes,
    kPeers,
    // The coordinator's problems, shown on other nodes. Only the coordinator logs them.
    kCoordinator
  };
  using Listener = std::function<void(const DaemonStatus&)>;

  explicit StatusRegistry(DaemonStatus status) : status_(std::move(status)) {}
  ~StatusRegistry();  // Writes the log lines that are still waiting.

  // Calls `listener` with the current status, and then once for each change: in order, one call at
  // a time, and before the post that made the change returns. The listener may call Read(), but
  // must not post. While it runs, only posts that change the status wait for it. Once Listen()
  // returns, the previous listener is never called again. `listener` may be null.
  void Listen(Listener listener);

  void SetProblems(Topic topic, std::vector<Problem> problems);
  // Posts one problem with the message of `error`. An OK status clears the topic's problems.
  void SetProblem(Topic topic, ProblemKind kind, const absl::Status& error);
  void SetNotes(Topic topic, std::vector<std::string> notes);
  // Changes fields other than the problems and notes. `change` runs under the registry's lock, so
  // it must not block or call the registry.
  void Update(const std::function<void(DaemonStatus&)>& change);

  DaemonStatus Read() const;

 private:
  // Replaces the topic's problems or notes, rebuilds `shown`, and logs the new ones. Returns false
  // if nothing has changed.
  template <typename Item>
  bool Replace(std::vector<Item>& shown, std::map<Topic, std::vector<Item>>& by_topic, Topic topic,
               std::vector<Item> items, Severity severity) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Runs `change` under mutex_. If it returns true, passes the new status to the listener.
  void Post(const std::function<bool()>& change) ABSL_LOCKS_EXCLUDED(mutex_);
  void WriteLog();

  Mutex listener_mutex_;  // Serializes the listener's calls. Taken before mutex_.
  Listener listener_ ABSL_GUARDED_BY(listener_mutex_);

  mutable Mutex mutex_;
  DaemonStatus status_ ABSL_GUARDED_BY(mutex_);
  std::map<Topic, std::vector<Problem>> problems_ ABSL_GUARDED_BY(mutex_);
  std::map<Topic, std::vector<std::string>> notes_ ABSL_GUARDED_BY(mutex_);
  // Oldest first. There is at most one for each thread that is posting.
  std::vector<DaemonStatus> undelivered_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::pair<Severity, std::string>> unlogged_ ABSL_GUARDED_BY(mutex_);

  std::optional<TaskQueue> log_writer_{1};
};

}  // namespace mapperd
