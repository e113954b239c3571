// Works out in the background what a rebalance would gain, and says so on the board.
#pragma once

#include <memory>
#include <thread>

#include "common/base/mailbox.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

class RebalanceAdvisor {
 public:
  explicit RebalanceAdvisor(StatusRegistry& registry);

  // Withdraws the last advice. A gain too small to matter is told only if `even_if_small`.
  void Consider(std::shared_ptr<const Map> map, bool even_if_small);
  void Withdraw() { Consider(nullptr, false); }

 private:
  struct Mail {
    bool is_new = false;
    std::shared_ptr<const Map> map;
    bool even_if_small = false;
  };

  void Run(const std::stop_token& stop);

  StatusRegistry& registry_;
  Mailbox<Mail> mailbox_;
  std::jthread thread_;
};

}  // namespace mapperd
