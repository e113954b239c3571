// Does the store's work that follows a commit: completing an epoch's record, and compaction. It has
// a thread of its own, so that a slow store delays neither the next commit nor a map's activation.
#pragma once

#include <future>
#include <map>
#include <thread>

#include "common/base/mailbox.h"
#include "mapperd/status/status_registry.h"
#include "mapperd/store/store.h"

namespace mapperd {

// Any thread may call it, and no call blocks. The destructor waits for a call to the store.
class HistoryWriter {
 public:
  explicit HistoryWriter(StatusRegistry& registry);

  // Tries to replace the stored record of the epoch `record.epoch`. The future is ready once that
  // has been tried, or once a later record of the same epoch has taken this one's place.
  std::future<void> Amend(std::shared_ptr<Store> store, EpochRecord record);
  // Compacts the store while this node leads, and retries until that succeeds.
  void Compact(std::shared_ptr<Store> store, std::shared_ptr<const Map> latest);

 private:
  struct Amendment {
    std::shared_ptr<Store> store;
    EpochRecord record;
    std::promise<void> done;
  };
  struct Compaction {
    std::shared_ptr<Store> store;
    std::shared_ptr<const Map> latest;
  };
  struct Mail {
    std::map<Epoch, Amendment> amendments;
    std::optional<Compaction> compaction;
  };

  void Run(const std::stop_token& stop);

  StatusRegistry& registry_;
  Mailbox<Mail> mailbox_;
  std::jthread thread_;
};

}  // namespace mapperd
