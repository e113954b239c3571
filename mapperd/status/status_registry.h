// Where the daemon's parts post how things stand, for `mapctl status` and the log.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/fabric/daemon_status.h"

namespace mapperd {

// Any thread may post. A text is logged when it appears, so a lasting problem is logged once.
class StatusRegistry {
 public:
  // In the order in which they are shown. A post replaces the topic's earlier texts.
  enum class Topic {
    kCredential,
    kPort,
    kInventory,
    kConsensus,
    kTree,
    kProvisional,
    kStore,
    kRound,
    kCompaction,
    kManager,
    kInstall,
    kRoutes,
    kAdaptive,
    kNotices,
    kDuplicates,
    kDrift,
    kAdvice,
    kEdition,
    kMapFile,
    kSavedMap,
    kNodes,
    kPeers,
    kCoordinator  // Its problems, on the other nodes. It has logged them itself.
  };

  explicit StatusRegistry(DaemonStatus condition) : condition_(std::move(condition)) {}

  // `listener` gets the condition now and after every change, under the board's lock.
  void Listen(std::function<void(const DaemonStatus&)> listener);

  void SetProblems(Topic topic, std::vector<std::string> texts);
  void SetProblem(Topic topic, const absl::Status& status);  // An OK status clears the topic.
  void SetNotes(Topic topic, std::vector<std::string> texts);
  // For the fields other than problems and notes.
  void Update(const std::function<void(DaemonStatus&)>& change);

  DaemonStatus Read() const;

 private:
  using Texts = std::map<Topic, std::vector<std::string>>;
  void Post(Texts& texts, std::vector<std::string>& shown, Topic topic,
            std::vector<std::string> posted);

  mutable std::mutex mutex_;
  DaemonStatus condition_;
  Texts problems_;
  Texts notes_;
  std::function<void(const DaemonStatus&)> listener_;
};

}  // namespace mapperd
