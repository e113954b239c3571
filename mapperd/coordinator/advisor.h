// Works out in the background what a rebalance would gain, and says so on the board.
#pragma once

#include <memory>
#include <thread>

#include "mapperd/host/board.h"
#include "mapperd/host/mailbox.h"

namespace mapperd {

class Advisor {
 public:
  explicit Advisor(Board& board);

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

  Board& board_;
  Mailbox<Mail> mailbox_;
  std::jthread thread_;
};

}  // namespace mapperd
