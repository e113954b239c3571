// bench-balance [FABRIC...]: the balance of routes made from nothing.

#include "fmt/core.h"
#include "mapperd/host/threads.h"
#include "mapperd/routing/router.h"
#include "mapperd/verify/balance.h"
#include "tools/bench/bench.h"

int main(int argc, char** argv) {
  using namespace mapperd;
  return test::ForEachFabric(
      {argv + 1, argv + argc},
      {"ft3-1024", "ft3-1024-cut3", "ft2-648-cut3", "selene-compute-hdr.ibnet", "dgx-ndr.ibnet",
       "psmn-x5-qdr.ibnet", "avakas.ports", "torus-500", "hyperx-672", "dragonfly-1056"},
      [](const std::string& name) {
        const Fabric fabric = test::BenchFabric(name);
        const Clock::time_point start = Clock::now();
        const Routes routes = RouteFabric(fabric, OnAllCores).routes;
        const double seconds = test::Seconds(Clock::now() - start);
        const Balance balance = ScoreBalance(fabric, routes, OnAllCores);
        fmt::print("{:26} random {:.3f}  shift {:.3f}  routed in {:.2f} s\n", name, balance.random,
                   balance.shift, seconds);
      });
}
