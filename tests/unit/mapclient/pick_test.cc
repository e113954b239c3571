// Compares mapc_snapshot_pick with an exhaustive search of all subsets.
#include <bit>
#include <numeric>

#include "core/fabric/pruning.h"
#include "mapclient.hpp"
#include "tests/unit/mapclient/published.h"

namespace mapperd::test {
namespace {

using Indexes = std::vector<std::uint32_t>;

// The objective that mapclient.h states, computed pair by pair from the routes. Lower is better.
class Judge {
 public:
  Judge(const mapclient::Snapshot& map, const Indexes& near) {
    std::vector<std::string> names;
    for (std::uint32_t host = 0; host < map.Info()->hosts; ++host) {
      names.emplace_back(map.Host(host)->name);
      int& cost = costs_.emplace_back();
      for (const std::uint32_t other : near) cost += map.Distance(host, other).value();
    }
    places_ = map.Places(names).value();
  }

  std::tuple<int, int, int> Score(const Indexes& hosts) const {
    int total = 0, last = 0, in_pod = 0, on_leaf = 0;
    for (const std::uint32_t host : hosts) {
      total += costs_[host];
      last = std::max(last, costs_[host]);
    }
    for (const std::uint32_t a : hosts) {
      for (const std::uint32_t b : hosts) {
        if (a >= b || costs_[a] != last || costs_[b] != last) continue;
        in_pod += places_[a].pod == places_[b].pod;
        on_leaf += places_[a].leaf == places_[b].leaf;
      }
    }
    return {total, -in_pod, -on_leaf};
  }

  // For each size.
  std::vector<std::tuple<int, int, int>> Best(const Indexes& from) const {
    std::vector<std::tuple<int, int, int>> best(from.size() + 1, {INT_MAX, 0, 0});
    for (unsigned subset = 0; subset < 1U << from.size(); ++subset) {
      Indexes hosts;
      for (unsigned rest = subset; rest != 0; rest &= rest - 1) {
        hosts.push_back(from[std::countr_zero(rest)]);
      }
      best[hosts.size()] = std::min(best[hosts.size()], Score(hosts));
    }
    return best;
  }

 private:
  std::vector<int> costs_;
  std::vector<mapc_place> places_;
};

using PickTest = Published;

TEST_F(PickTest, FindsTheBestSetOfEverySize) {
  for (const Fabric& fabric : {FatTree3(6), FatTree3(4), FatTree2(6), Torus(3, 2)}) {
    Publish(FirstMap(fabric));
    const auto map = mapclient::Snapshot::Open(run_dir_.c_str()).value();
    for (std::uint64_t seed = 1; seed <= 40; ++seed) {
      SCOPED_TRACE(testing::Message() << map.Info()->hosts << " hosts, seed " << seed);
      std::mt19937_64 random(seed);
      Indexes hosts(std::min<std::size_t>(map.Info()->hosts, seed % 2 ? 27 : 54));
      std::iota(hosts.begin(), hosts.end(), 0);
      std::ranges::shuffle(hosts, random);
      const Indexes from(hosts.begin(), hosts.begin() + 11);
      const Indexes near(hosts.begin() + 11, hosts.begin() + 11 + seed % 5);
      const Judge judge(map, near);
      const auto best = judge.Best(from);
      for (std::size_t count = 0; count <= from.size(); ++count) {
        const Indexes picked = map.Pick(count, near, &from).value();
        ASSERT_EQ(std::set(picked.begin(), picked.end()).size(), count);
        for (const std::uint32_t host : picked) ASSERT_EQ(std::ranges::count(from, host), 1);
        ASSERT_EQ(judge.Score(picked), best[count]) << count << " hosts";
      }
    }
  }
}

TEST_F(PickTest, LeavesOutTheNearTheDownAndTheDrainedAndSaysHowManyRemain) {
  const std::vector<Host> hosts = HostsOf(map_.fabric);
  const Guid down = hosts[1].ports[0]->id.node;
  Map next = NextMap(map_, WithoutNodes(map_.fabric, {&down, 1}));
  next.policy.drained_nodes = {hosts[2].ports[0]->id.node};
  Publish(next);
  const auto map = mapclient::Snapshot::Open(run_dir_.c_str()).value();
  EXPECT_EQ(map.Pick(5, {0}).value(), (Indexes{3, 4, 5, 6, 7}));
  const Indexes from = {0, 1, 2, 3, 3, 6}, none;
  const std::uint32_t near = 0;
  Indexes picked(3, 9);
  std::size_t available = 0;
  EXPECT_EQ(mapc_snapshot_pick(map.get(), &near, 1, from.data(), from.size(), 3, picked.data(),
                               &available),
            MAPC_ERR_TOO_FEW);
  EXPECT_EQ(std::pair(available, picked), std::pair(std::size_t{2}, Indexes(3, 9)));
  EXPECT_EQ(map.Pick(1, {}, &none).status(), MAPC_ERR_TOO_FEW);
  EXPECT_EQ(map.Pick(1, {8}).status(), MAPC_ERR_INVALID);
}

}  // namespace
}  // namespace mapperd::test
