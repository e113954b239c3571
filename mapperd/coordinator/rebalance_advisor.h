// Computes what a rebalance would gain, and shows that as a note in `mapctl status`.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "common/base/mailbox.h"
#include "core/routing/router.h"
#include "mapperd/status/status_registry.h"

namespace mapperd {

// Has a thread of its own at the lowest priority, since it routes the whole fabric again. Any
// thread may call it, and no call blocks. The destructor does not wait for advice either.
class RebalanceAdvisor {
 public:
  // Routes a fabric from scratch. A call may outlast the advisor.
  using Router = std::function<Routing(const Fabric&)>;

  explicit RebalanceAdvisor(
      StatusRegistry& registry,
      Router router = [](const Fabric& fabric) { return RouteFabric(fabric); });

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
  const Router router_;
  Mailbox<std::optional<Request>> mailbox_;
  std::jthread thread_;
};

}  // namespace mapperd
