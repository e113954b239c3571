#include "mapperd/coordinator/rebalance_advisor.h"

#include <sys/resource.h>
#include <unistd.h>

#include "core/routing/router.h"
#include "core/verify/balance.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr double kWorthTelling = 1.05;

}  // namespace

RebalanceAdvisor::RebalanceAdvisor(StatusRegistry& registry)
    : registry_(registry), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void RebalanceAdvisor::Consider(std::shared_ptr<const Map> map, bool even_if_small) {
  mailbox_.Post([&](Mail& mail) { mail = {true, std::move(map), even_if_small}; });
}

void RebalanceAdvisor::Run(const std::stop_token& stop) {
  setpriority(PRIO_PROCESS, gettid(), 19);  // A repair must never wait for advice.
  while (!stop.stop_requested()) {
    const Mail mail = mailbox_.Take(stop);
    if (!mail.is_new) continue;
    registry_.SetNotes(StatusRegistry::Topic::kAdvice, {});
    if (!mail.map) continue;
    const Fabric& fabric = mail.map->fabric;
    const Balance now = ScoreBalance(fabric, mail.map->routing.routes);
    const Balance fresh = ScoreBalance(fabric, RouteFabric(fabric).routes);
    const bool is_worth_it =
        fresh.random >= kWorthTelling * now.random || fresh.shift >= kWorthTelling * now.shift;
    if (!is_worth_it && !mail.even_if_small) continue;
    std::string advice = fmt::format(
        "as of epoch {}, `mapctl rebalance` would take the balance from {:.3f} to {:.3f} for "
        "random "
        "traffic, and from {:.3f} to {:.3f} for shifts",
        Raw(mail.map->epoch), now.random, fresh.random, now.shift, fresh.shift);
    if (!is_worth_it) advice += ": a gain of under 5%";
    registry_.SetNotes(StatusRegistry::Topic::kAdvice, {std::move(advice)});
  }
}

}  // namespace mapperd
