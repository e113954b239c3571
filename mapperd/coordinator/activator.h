// Hands each committed map to the nodes and the local clients once the switches have had it, and
// completes its history.
#pragma once

#include <map>
#include <thread>

#include "mapperd/coordinator/assembly.h"
#include "mapperd/host/board.h"
#include "mapperd/host/mailbox.h"
#include "mapperd/install/installer.h"

namespace mapperd {

// Has a thread of its own, so that writing files never delays a repair. No call blocks.
class Activator {
 public:
  // Gets each new epoch, on the activator's thread.
  using Publisher = std::function<void(const std::shared_ptr<const Map>&, const EpochRecord&)>;

  Activator(Assembly& assembly, Board& board, Publisher publish);

  // Of a provisional map it only learns that the switches no longer hold the active one.
  void Activate(Release release);
  void Record(Release release);  // Only completes its history.

 private:
  struct Mail {
    std::optional<Release> active;
    std::map<Epoch, Release> to_record;
    bool is_overtaken = false;  // By a provisional map.
  };

  void Run(const std::stop_token& stop);
  void Publish(Release release);

  Assembly& assembly_;
  Board& board_;
  const Publisher publish_;
  Mailbox<Mail> mailbox_;
  Release active_;
  std::jthread thread_;
};

}  // namespace mapperd
