// Makes each committed map the active map, on the nodes and for the local clients, once the
// installer has tried to write it. Then it passes the epoch's completed record to the
// HistoryWriter.
#pragma once

#include <map>
#include <thread>

#include "common/base/busy_timer.h"
#include "common/base/mailbox.h"
#include "mapperd/install/installer.h"

namespace mapperd {

// Has a thread of its own, so that writing map files never delays a repair. Any thread may call it,
// and no call blocks.
class MapPublisher {
 public:
  // Both are called on the publisher's thread.
  struct Listeners {
    // As Agent::Announce.
    std::function<bool(std::shared_ptr<const Map>, const EpochRecord&, bool installed)> announce;
    std::function<void(const std::shared_ptr<const Map>&, const EpochRecord&)> on_new_epoch;
  };

  MapPublisher(StatusRegistry& registry, Listeners listeners);
  ~MapPublisher();  // Waits for a call to the store.

  // A provisional map is not activated. Passing one only marks the active map as no longer
  // installed.
  void Activate(InstallRequest request);
  // Only completes the record, for a map that a later map has superseded.
  void Record(InstallRequest request);

  bool IsStuck(Clock::time_point now) const { return busy_.IsStuck(now); }

 private:
  class HistoryWriter;
  struct Mail {
    std::optional<InstallRequest> active;
    std::map<Epoch, InstallRequest> to_record;
    bool is_overtaken = false;  // By a provisional map.
  };

  void Run(const std::stop_token& stop);
  void Publish(InstallRequest request);

  StatusRegistry& registry_;
  const Listeners listeners_;
  Mailbox<Mail> mailbox_;
  BusyTimer busy_;
  const std::unique_ptr<HistoryWriter> history_;
  InstallRequest active_;  // Only the publisher's thread uses it.
  std::jthread thread_;
};

}  // namespace mapperd
