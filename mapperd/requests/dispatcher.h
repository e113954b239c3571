// Where every request ends: on the coordinator, which answers it or asks a peer cluster.
#pragma once

#include "common/base/clock.h"
#include "common/base/task_queue.h"
#include "common/requests/message.h"
#include "mapperd/requests/directory.h"
#include "mapperd/requests/embassy.h"

namespace mapperd::requests {

// For the agent's thread, which it never blocks.
class Dispatcher {
 public:
  using Done = std::function<void(const Reply&)>;          // Is called once, on any thread.
  using Describe = std::function<Reply(const Petition&)>;  // Hosts and peers, on any thread.

  Dispatcher(std::string cluster, Embassy& embassy, Describe describe)
      : cluster_(std::move(cluster)), embassy_(embassy), describe_(std::move(describe)) {}

  void Lead(Instant gathered_at) { directory_ = Directory(gathered_at); }  // At each new term.
  void TakeRoll(std::span<const Bytes> holdings) { directory_.TakeRoll(holdings, Clock::now()); }
  void Answer(const Petition& petition, const Done& done);

 private:
  void AskPeer(const Petition& petition, const Done& done);
  // For an answer that takes a while: makes it on another thread, where the askers take turns.
  void Compose(const Petition& petition, const Done& done, std::function<Reply()> make);

  const std::string cluster_;
  Embassy& embassy_;
  const Describe describe_;
  Directory directory_;
  TaskQueue composer_{8};
};

}  // namespace mapperd::requests
