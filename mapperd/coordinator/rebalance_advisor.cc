#include "mapperd/coordinator/rebalance_advisor.h"

#include <sys/resource.h>
#include <unistd.h>

#include <system_error>

#include "common/base/log.h"
#include "core/verify/balance.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr double kMinGain = 1.05;

// A repair must never wait for advice. The systemd unit allows setpriority for this call alone.
void LowerThreadPriority() {
  constexpr int kLowestPriority = 19;
  if (setpriority(PRIO_PROCESS, gettid(), kLowestPriority) == 0) return;
  const std::string error = std::generic_category().message(errno);
  Log(Severity::kWarning,
      fmt::format("advice on rebalancing is computed at normal priority, and may slow a repair: "
                  "setpriority: {}. Allow that call in the unit's SystemCallFilter",
                  error));
}

// Returns one note, or none.
std::vector<std::string> Advise(const Map& map, bool even_if_small,
                                const RebalanceAdvisor::Router& router) {
  const Balance now = ScoreBalance(map.fabric, map.routing.routes);
  const Balance fresh = ScoreBalance(map.fabric, router(map.fabric).routes);
  const bool is_worth_it =
      fresh.random >= kMinGain * now.random || fresh.shift >= kMinGain * now.shift;
  if (!is_worth_it && !even_if_small) return {};
  std::string advice = fmt::format(
      "as of epoch {}, `mapctl rebalance` would take the balance from {:.3f} to {:.3f} for "
      "random traffic, and from {:.3f} to {:.3f} for shifts",
      Raw(map.epoch), now.random, fresh.random, now.shift, fresh.shift);
  if (!is_worth_it) advice += ", which is not worth doing";
  return {std::move(advice)};
}

}  // namespace

RebalanceAdvisor::RebalanceAdvisor(StatusRegistry& registry, Router router)
    : registry_(registry),
      router_(std::move(router)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void RebalanceAdvisor::Consider(std::shared_ptr<const Map> map, bool even_if_small) {
  mailbox_.Post([&](std::optional<Request>& next) { next = {std::move(map), even_if_small}; });
}

void RebalanceAdvisor::Run(const std::stop_token& stop) {
  LowerThreadPriority();
  while (!stop.stop_requested()) {
    const std::optional<Request> request = mailbox_.Take(stop);
    if (!request) continue;
    registry_.SetNotes(StatusRegistry::Topic::kAdvice, {});
    if (!request->map) continue;
    // Routing cannot be interrupted, and may take minutes at this priority. So it runs on a thread
    // that a stop leaves behind. That thread inherits the priority, and owns all that it uses.
    const auto answer = std::make_shared<Mailbox<std::vector<std::string>>>();
    std::thread([answer, router = router_, request = *request] {
      std::vector<std::string> advice = Advise(*request.map, request.even_if_small, router);
      answer->Post([&](std::vector<std::string>& notes) { notes = std::move(advice); });
    }).detach();
    registry_.SetNotes(StatusRegistry::Topic::kAdvice, answer->Take(stop));
  }
}

}  // namespace mapperd
