// bench-churn [FABRIC...]: 1,000 random faults and repairs, offline, with every epoch and every
// wave verified. Prints the working routes that had to move, and what became of the balance.

#include "absl/strings/str_join.h"
#include "common/base/threads.h"
#include "core/commit/decide.h"
#include "core/commit/safe_waves.h"
#include "core/routing/router.h"
#include "core/verify/balance.h"
#include "core/verify/disturbance.h"
#include "fmt/core.h"
#include "tools/bench/bench.h"
#include "tools/sim/faults.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

constexpr int kEvents = 1000;
constexpr std::size_t kMaxFaults = 40;  // At one time; about half as many are usual.

void Measure(const std::string& name) {
  const Fabric whole = BenchFabric(name);
  const Map first{.fabric = whole, .routing = RouteFabric(whole, ParallelForOnCores)};
  Map map = first;
  Verifier verifier(ParallelForOnCores);
  std::uint64_t paused = 0;
  int epochs = 0;
  const auto commit = [&](Map next) {
    const Routes from = Align(map.routing.routes, next.fabric);
    paused += Must(PlanSafeWaves(verifier, from, next)).paused;
    const Report report = verifier.Check(next.fabric, next.routing.routes);
    if (!report.Safe())
      throw std::runtime_error(absl::StrJoin(Describe(next.fabric, report), "\n"));
    map = std::move(next);
    ++epochs;
  };
  Disturbance total;
  int exceptions = 0;
  const auto follow = [&](const Fabric& seen) {
    Map next = Repaired(map, seen);
    const Disturbance routes =
        Compare(map.fabric, map.routing.routes, next.fabric, next.routing.routes);
    total.broken += routes.broken;
    total.excess += routes.excess;
    exceptions += routes.excess > 0;
    commit(next);
    if (std::optional<Routing> home = ReturnToHomeRoutes(map)) {
      next.routing = *std::move(home);
      commit(std::move(next));
    }
  };

  Faults faults(whole, 1);
  const std::size_t most = std::min(kMaxFaults, whole.switches().size() / 4 + 1);
  for (int event = 0; event < kEvents; ++event) {
    follow(faults.count() > faults.Below(most) ? faults.RepairAny() : faults.AddAny());
  }
  const Balance kept = ScoreBalance(map.fabric, map.routing.routes, ParallelForOnCores);
  const Balance fresh = ScoreBalance(map.fabric, RouteFabric(map.fabric, ParallelForOnCores).routes,
                                     ParallelForOnCores);
  fmt::print(
      "{}: {} epochs verified; {} host routes broke, and {} working ones moved, in {} repairs; {} "
      "entries paused\n  with {} faults left, balance {:.3f} random and {:.3f} shift; from nothing "
      "{:.3f} and {:.3f}\n",
      name, epochs, total.broken, total.excess, exceptions, paused, faults.count(), kept.random,
      kept.shift, fresh.random, fresh.shift);
  if (kept.random < 0.95 * fresh.random) throw std::runtime_error("the balance lost over 5%");
  while (faults.count() > 0) follow(faults.RepairAny());
  fmt::print("  healed: {} host routes differ from the first\n",
             Compare(whole, first.routing.routes, map.fabric, map.routing.routes).moved);
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric(
      {argv + 1, argv + argc},
      {"ft3-1024", "selene-compute-hdr.ibnet", "torus-500", "hyperx-672", "dragonfly-1056"},
      mapperd::test::Measure);
}
