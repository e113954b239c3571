// Trivial routers, faults and damage for the verifier's tests.
#pragma once

#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

#include "core/fabric/generate.h"
#include "core/fabric/routes.h"

namespace mapperd::scenes {

// Shortest paths, spread by the destination's number: on a full fat tree, D-mod-k.
Routes ShortestPaths(const Fabric& fabric);
// Along one breadth-first tree in each part of the fabric, so always safe.
Routes SpanningTree(const Fabric& fabric);
// Shortest paths to hosts, and the spanning tree to the rest: safe on a full fat tree.
Routes FatTreeRoutes(const Fabric& fabric);

// Switches "s0" and up, each with host "hN" on port 1, the next switch on port 2, and the previous
// one on port 3. Port 4 is free.
FabricBuilder Ring(int switches);

// By description; a host by its name alone.
const EndPort& End(const Fabric& fabric, std::string_view name);
PortId At(const Fabric& fabric, std::string_view node, int port);
// The write that has the switch `at` forward packets for `to` by `port`.
Write Entry(const Fabric& fabric, std::string_view at, std::string_view to, int port);
Routes With(const Routes& routes, const std::vector<Write>& writes);
// The cable stays in the fabric, down.
Fabric Cut(const Fabric& fabric, PortId port);
Fabric PowerOff(const Fabric& fabric, Guid node);

// A small random fabric and its routes, to which things happen.
class Story {
 public:
  explicit Story(std::uint64_t seed);

  // A fault, a recovery, recabling, new routes or damage to a few entries.
  void Advance();
  // Up to `count` writes to different entries, mostly in one column, in no order.
  std::vector<Write> RandomWrites(int count);

  const Fabric& fabric() const { return fabric_; }
  const Routes& routes() const { return routes_; }

 private:
  std::size_t Below(std::size_t limit) { return random_() % limit; }
  PortId RandomPort();
  void ChangeFabric();

  std::mt19937_64 random_;
  Fabric whole_;
  Fabric fabric_;
  Routes routes_;
};

}  // namespace mapperd::scenes
