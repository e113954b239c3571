// Hands each committed map to the nodes and the local clients once the switches have had it, and
// completes its history.
#pragma once

#include <map>
#include <thread>

#include "common/base/mailbox.h"
#include "mapperd/agent/quorum.h"
#include "mapperd/install/installer.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Has a thread of its own, so that writing files never delays a repair. No call blocks.
class MapPublisher {
 public:
  // Gets each new epoch, on the activator's thread.
  using Publisher = std::function<void(const std::shared_ptr<const Map>&, const EpochRecord&)>;

  MapPublisher(Quorum& quorum, StatusRegistry& registry, Publisher publish);

  // Of a provisional map it only learns that the switches no longer hold the active one.
  void Activate(InstallRequest release);
  void Record(InstallRequest release);  // Only completes its history.

 private:
  struct Mail {
    std::optional<InstallRequest> active;
    std::map<Epoch, InstallRequest> to_record;
    bool is_overtaken = false;  // By a provisional map.
  };

  void Run(const std::stop_token& stop);
  void Publish(InstallRequest release);

  Quorum& quorum_;
  StatusRegistry& registry_;
  const Publisher publish_;
  Mailbox<Mail> mailbox_;
  InstallRequest active_;
  std::jthread thread_;
};

}  // namespace mapperd
