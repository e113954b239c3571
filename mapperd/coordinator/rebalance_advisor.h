// Computes what a rebalance would gain, and shows that as a note in `mapctl status`.
#pragma once

#include <memory>
#include <thread>

#include "common/base/mailbox.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Has a thread of its own at the lowest priority, since it routes the whole fabric again. Any
// thread may call it, and no call blocks.
class RebalanceAdvisor {
 public:
  explicit RebalanceAdvisor(StatusRegistry& registry);

  // Withdraws the last advice, and computes new advice for `map`. A gain too small to matter is
  // shown only if `even_if_small`.
  void Consider(std::shared_ptr<const Map> map, bool even_if_small);
  void Withdraw() { Consider(nullptr, false); }

 private:
  struct Request {
    std::shared_ptr<const Map> map;
    bool even_if_small = false;
  };

  void Run(const std::stop_token& stop);

  StatusRegistry& registry_;
  Mailbox<std::optional<Request>> mailbox_;
  std::jthread thread_;
};

}  // namespace mapperd
