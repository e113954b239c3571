// The fast checks against plain ones that trace every pair, on seeded random stories.
#include <algorithm>
#include <map>
#include <set>

#include "core/verify/disturbance.h"
#include "core/verify/verifier.h"
#include "gtest/gtest.h"
#include "tests/unit/verify/scenes.h"

namespace mapperd {
namespace {

using scenes::Story;
using Graph = std::map<PortId, std::set<PortId>>;

bool IsHost(const EndPort& end) { return end.present && end.role == EndPort::Role::kHost; }
bool Arrives(const Route& route) { return route.ending == Ending::kDelivered; }

std::set<PortId> Beyond(const Graph& graph, PortId start) {
  std::set<PortId> seen;
  for (std::vector<PortId> open = {start}; !open.empty();) {
    const auto edges = graph.find(open.back());
    open.pop_back();
    if (edges == graph.end()) continue;
    for (const PortId next : edges->second) {
      if (seen.insert(next).second) open.push_back(next);
    }
  }
  return seen;
}

std::set<PortId> OnCycles(const Graph& graph) {
  std::set<PortId> cyclic;
  for (const auto& [start, edges] : graph) {
    if (Beyond(graph, start).contains(start)) cyclic.insert(start);
  }
  return cyclic;
}

void ExpectCycleIn(const Graph& graph, const Cycle& cycle) {
  for (std::size_t i = 0; i < cycle.size(); ++i) {
    EXPECT_TRUE(graph.at(cycle[i]).contains(cycle[(i + 1) % cycle.size()]));
  }
}

// The hops that a route repeats for ever, if it loops.
Cycle LoopOf(const Fabric& fabric, const Route& route) {
  Cycle cycle;
  if (route.ending != Ending::kLoop) return cycle;
  const Guid again = fabric.Find({route.hops.back().node, route.hops.back().out})->peer->node;
  for (const Hop& hop : route.hops) {
    if (hop.node == again || !cycle.empty()) cycle.push_back({hop.node, hop.out});
  }
  return cycle;
}

void AddTurns(const Fabric& fabric, const Route& route, Graph& graph) {
  const std::vector<Hop>& hops = route.hops;
  for (std::size_t i = 1; i < hops.size(); ++i) {
    graph[{hops[i - 1].node, hops[i - 1].out}].insert({hops[i].node, hops[i].out});
  }
  if (const Cycle loop = LoopOf(fabric, route); !loop.empty()) graph[loop.back()].insert(loop[0]);
}

// Joins the ports that cables connect. A switch stands for all of its ports.
Graph Cabling(const Fabric& fabric) {
  const auto place = [&](PortId id) { return fabric.RowOf(id.node) ? PortId{id.node} : id; };
  Graph graph;
  for (const Node& node : fabric.nodes()) {
    for (const Port& port : node.ports) {
      if (port.LinkIsUp()) graph[place(*fabric.Find(*port.peer)->peer)].insert(place(*port.peer));
    }
  }
  return graph;
}

// Has no examples and no cycles.
Report CountPlainly(const Fabric& fabric, const Routes& routes) {
  Report report;
  const Graph cabling = Cabling(fabric);
  for (const EndPort& from : fabric.end_ports()) {
    const std::set<PortId> connected = Beyond(cabling, from.id);
    for (const EndPort& to : fabric.end_ports()) {
      if (!from.present || !to.present || &from == &to) continue;
      const bool hosts = IsHost(from) && IsHost(to);
      if (!connected.contains(to.id)) {
        report.partitioned += hosts;
        continue;
      }
      bool lost = false;
      bool unknown = false;
      for (std::uint8_t offset = 0; offset < 1 << to.lmc; ++offset) {
        const Route route = Trace(fabric, routes, from, {to.guid, offset});
        (route.ending == Ending::kUnknown ? unknown : lost) |= !Arrives(route);
      }
      Pairs& pairs = hosts ? report.hosts : report.others;
      ++pairs.connected;
      pairs.unreachable += lost;
      pairs.unknown += unknown && !lost;
    }
  }
  return report;
}

struct Turns {
  Graph all;
  Graph hosts;
  std::map<Destination, std::set<Cycle>> loops;  // In every rotation.

  void Add(const Fabric& fabric, const Routes& routes, Destination to) {
    const EndPort& owner = *fabric.FindEndPort(to.port);
    for (EndPort from : fabric.end_ports()) {
      // A switch forwards packets for itself by its table too, so stand in for another sender.
      if (from.role == EndPort::Role::kSwitch) from.guid = {};
      const Route route = Trace(fabric, routes, from, to);
      if (from.role == EndPort::Role::kSwitch) AddTurns(fabric, route, all);
      if (IsHost(from) && owner.role == EndPort::Role::kHost) AddTurns(fabric, route, hosts);
      if (route.ending == Ending::kLoop) loops[to].insert(LoopOf(fabric, route));
    }
  }
};

Turns TurnsOf(const Fabric& fabric, const Routes& routes) {
  Turns turns;
  for (const Destination to : routes.destinations) turns.Add(fabric, routes, to);
  return turns;
}

void ExpectPlainReport(const Fabric& fabric, const Routes& routes, const Report& report) {
  const Report plain = CountPlainly(fabric, routes);
  for (const auto kind : {&Report::hosts, &Report::others}) {
    const Pairs& pairs = report.*kind;
    EXPECT_EQ(pairs.connected, (plain.*kind).connected);
    EXPECT_EQ(pairs.unreachable, (plain.*kind).unreachable);
    EXPECT_EQ(pairs.unknown, (plain.*kind).unknown);
    EXPECT_EQ(pairs.examples.empty(), pairs.unreachable + pairs.unknown == 0);
  }
  EXPECT_EQ(report.partitioned, plain.partitioned);
  EXPECT_EQ(Describe(fabric, report).empty(), report.Safe() && report.partitioned == 0);

  const Turns turns = TurnsOf(fabric, routes);
  EXPECT_EQ(report.looping_destinations, turns.loops.size());
  for (const auto& [to, cycle] : report.loops) EXPECT_TRUE(turns.loops.at(to).contains(cycle));
  EXPECT_EQ(report.credit_loop.empty(), OnCycles(turns.all).empty());
  EXPECT_EQ(report.host_credit_loop.empty(), OnCycles(turns.hosts).empty());
  ExpectCycleIn(turns.all, report.credit_loop);
  ExpectCycleIn(turns.hosts, report.host_credit_loop);
}

// Tries every subset of the writes.
void ExpectPlainWave(const Fabric& fabric, const Routes& from, const std::vector<Write>& writes,
                     const WaveReport& report) {
  const Turns before = TurnsOf(fabric, from);
  Turns mixed = before;
  std::set<std::pair<Guid, Guid>> dropped;
  std::set<Destination> written;
  for (const Write& write : writes) written.insert(from.destinations[write.column]);
  for (unsigned subset = 1; subset < 1U << writes.size(); ++subset) {
    Routes routes = from;
    for (std::size_t i = 0; i < writes.size(); ++i) {
      if (subset >> i & 1) routes = Apply(std::move(routes), {&writes[i], 1});
    }
    for (const Destination to : written) {
      mixed.Add(fabric, routes, to);
      for (const EndPort& sender : fabric.end_ports()) {
        if (IsHost(sender) && IsHost(*fabric.FindEndPort(to.port)) &&
            Arrives(Trace(fabric, from, sender, to)) &&
            !Arrives(Trace(fabric, routes, sender, to))) {
          dropped.emplace(sender.guid, to.port);
        }
      }
    }
  }
  EXPECT_EQ(report.dropped, dropped.size());
  EXPECT_EQ(report.loop.has_value(), mixed.loops != before.loops);
  if (report.loop) {
    EXPECT_TRUE(mixed.loops.at(report.loop->to).contains(report.loop->cycle));
  }
  EXPECT_EQ(report.credit_loop.empty(), OnCycles(mixed.all) == OnCycles(before.all));
  ExpectCycleIn(mixed.all, report.credit_loop);
}

// Whether a packet from `from` could still take the very hops of `route` to `to`.
bool StillLeads(const Fabric& fabric, const Route& route, const EndPort& from, const EndPort& to) {
  const Port* port = fabric.Find(from.id);
  for (const Hop& hop : route.hops) {
    if (port->peer->node != hop.node) return false;
    port = fabric.Find({hop.node, hop.out});
    if (!port || !port->LinkIsUp()) return false;
  }
  return port->peer == to.id;
}

void ExpectPlainDisturbance(const Story& before, const Story& after, Disturbance& seen) {
  std::vector<std::pair<const EndPort*, const EndPort*>> hosts;
  for (const EndPort& end : before.fabric().end_ports()) {
    const EndPort* later = after.fabric().FindEndPort(end.guid);
    if (IsHost(end) && end.row && later && IsHost(*later) && later->row) {
      hosts.emplace_back(&end, later);
    }
  }
  Disturbance plain;
  std::vector<MovedPair> moved;
  for (const auto& [old_to, to] : hosts) {
    for (const auto& [old_from, from] : hosts) {
      bool broken = false;
      std::optional<MovedPair> pair;
      for (std::uint8_t offset = 0; from != to && offset < 1 << to->lmc; ++offset) {
        const Route old = Trace(before.fabric(), before.routes(), *old_from, {to->guid, offset});
        const Route now = Trace(after.fabric(), after.routes(), *from, {to->guid, offset});
        const bool intact = Arrives(old) && StillLeads(after.fabric(), old, *from, *to);
        broken |= !intact && (Arrives(old) || Arrives(now));
        const bool same = std::ranges::equal(
            old.hops, now.hops, [](Hop a, Hop b) { return a.node == b.node && a.out == b.out; });
        if (!Arrives(now) || (intact && same)) continue;
        if (!pair) pair = {from->guid, {to->guid, offset}};
        pair->excess |= intact;
      }
      plain.broken += broken;
      plain.excess += pair && pair->excess;
      if (pair) moved.push_back(*pair);
    }
  }
  plain.moved = moved.size();
  EXPECT_EQ(Compare(before.fabric(), before.routes(), after.fabric(), after.routes()), plain);
  moved.resize(std::min<std::size_t>(moved.size(), 20));
  EXPECT_EQ(MovedPairs(before.fabric(), before.routes(), after.fabric(), after.routes(), 20),
            moved);
  seen.broken += plain.broken;
  seen.excess += plain.excess;
}

// Calls `check(story)` at each step of many stories, until one fails.
void Tell(std::uint64_t stories, int steps, const std::function<void(Story&)>& check) {
  for (std::uint64_t seed = 1; seed <= stories; ++seed) {
    Story story(seed);
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      check(story);
      story.Advance();
    }
  }
}

TEST(VerifyPropertyTest, AgreesWithTracingEveryPair) {
  std::set<std::pair<bool, bool>> loops_seen;
  Tell(40, 12, [&](Story& story) {
    const Report report = Verify(story.fabric(), story.routes());
    ExpectPlainReport(story.fabric(), story.routes(), report);
    loops_seen.emplace(report.credit_loop.empty(), report.host_credit_loop.empty());
  });
  EXPECT_EQ(loops_seen.size(), 3);
}

TEST(VerifyPropertyTest, WhatCameBeforeMakesNoDifference) {
  Verifier verifier;
  Tell(150, 30, [&](Story& story) {
    EXPECT_EQ(verifier.Check(story.fabric(), story.routes()),
              Verify(story.fabric(), story.routes()));
  });
}

TEST(VerifyPropertyTest, WavesAgreeWithTryingEveryMixture) {
  Verifier verifier;
  std::set<bool> results_seen;
  Tell(25, 8, [&](Story& story) {
    const std::vector<std::vector<Write>> waves = {story.RandomWrites(4), story.RandomWrites(2)};
    const Transition got = verifier.CheckWaves(story.fabric(), story.routes(), waves).value();
    Routes routes = story.routes();
    for (std::size_t wave = 0; wave < waves.size(); ++wave) {
      ExpectPlainWave(story.fabric(), routes, waves[wave], got.waves[wave]);
      routes = scenes::With(routes, waves[wave]);
    }
    EXPECT_EQ(got.routes, routes);
    EXPECT_EQ(got.report, Verify(story.fabric(), routes));
    results_seen.insert(got.Safe());
  });
  EXPECT_EQ(results_seen.size(), 2);
}

TEST(VerifyPropertyTest, DisturbanceAgreesWithTracingEveryPair) {
  Disturbance seen;
  Tell(60, 12, [&](Story& story) {
    Story later = story;
    for (int step = 0; step < 2; ++step) {
      later.Advance();
      ExpectPlainDisturbance(story, later, seen);
    }
  });
  EXPECT_GT(seen.broken, 0);
  EXPECT_GT(seen.excess, 0);
}

}  // namespace
}  // namespace mapperd
