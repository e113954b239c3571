// bench-balance [FABRIC...]: the balance of routes made from nothing, beside that of OpenSM's
// engines on ibsim.

#include "common/base/threads.h"
#include "core/routing/router.h"
#include "core/verify/balance.h"
#include "core/verify/verifier.h"
#include "fmt/core.h"
#include "tools/bench/bench.h"
#include "tools/sim/site.h"

namespace mapperd::test {
namespace {

// An engine that gives up is replaced by minhop. A daemon in observe mode reads the tables back.
void ScorePeer(const Fabric& fabric, const std::string& engine, const Balance& ours) {
  Site site(fabric);
  BringUp(site, fmt::format("routing_engine {}\n", engine));
  const bool gave_up = site.opensm().CountInLog(engine + " tables configured") == 0;
  site.StartDaemon("");
  const Map map = site.Settle(fabric);
  const Balance balance = ScoreBalance(map.fabric, map.routing.routes, ParallelForOnCores);
  const bool has_loop = !Verify(map.fabric, map.routing.routes).host_credit_loop.empty();
  fmt::print("  {:8} random {:.3f}  shift {:.3f}  ours is {:.2f} and {:.2f} times that{}\n",
             gave_up ? "minhop" : engine, balance.random, balance.shift,
             ours.random / balance.random, ours.shift / balance.shift,
             has_loop ? "; a credit loop on one lane" : "");
}

void Measure(const std::string& name) {
  const Fabric fabric = BenchFabric(name);
  const Clock::time_point start = Clock::now();
  const Routes routes = RouteFabric(fabric, ParallelForOnCores).routes;
  const double seconds = Seconds(Clock::now() - start);
  const Balance balance = ScoreBalance(fabric, routes, ParallelForOnCores);
  fmt::print("{}\n  mapperd  random {:.3f}  shift {:.3f}  routed in {:.2f} s\n", name,
             balance.random, balance.shift, seconds);
  for (const char* engine : {"ftree", "dfsssp"}) ScorePeer(fabric, engine, balance);
}

}  // namespace
}  // namespace mapperd::test

int main(int argc, char** argv) {
  return mapperd::test::ForEachFabric(
      {argv + 1, argv + argc},
      {"ft3-1024", "ft3-1024-cut3", "ft2-648-cut3", "selene-compute-hdr.ibnet", "dgx-ndr.ibnet",
       "psmn-x5-qdr.ibnet", "avakas.ports", "torus-500", "hyperx-672", "dragonfly-1056"},
      mapperd::test::Measure);
}
