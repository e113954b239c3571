// libmapclient's paths against those of the real SA.
#include <csignal>
#include <random>
#include <regex>

#include "common/base/files.h"
#include "core/fabric/path_rules.h"
#include "fmt/core.h"
#include "mapclient.hpp"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

constexpr char kNoPath[] = "no path";

// Four leaves of four hosts under two spines, with links of many rates.
Fabric MixedRates(std::uint8_t lmc) {
  constexpr std::array<std::pair<std::uint8_t, Speed>, 7> kLinks = {{{4, Speed::kEdr},
                                                                     {4, Speed::kQdr},
                                                                     {4, Speed::kFdr},
                                                                     {12, Speed::kQdr},
                                                                     {4, Speed::kEdr},
                                                                     {1, Speed::kEdr},
                                                                     {4, Speed::kDdr}}};
  FabricBuilder builder;
  const std::array spines = {builder.AddSwitch("spine1", 8), builder.AddSwitch("spine2", 8)};
  std::size_t cables = 0;
  const auto connect = [&](Guid a, Guid b) {
    const auto [lanes, speed] = kLinks[cables++ % kLinks.size()];
    builder.Connect(a, b, lanes, speed);
  };
  for (int leaf = 0; leaf < 4; ++leaf) {
    const Guid node = builder.AddSwitch(fmt::format("leaf{}", leaf), 8);
    for (int i = 0; i < 4; ++i) {
      const Guid host = builder.AddHost(fmt::format("node{}", 4 * leaf + i));
      connect(host, node);
      builder.node(host).ports[1].lmc = lmc;
    }
    for (const Guid spine : spines) connect(node, spine);
  }
  return builder.Build();
}

class PathsTest : public SiteTest {
 protected:
  void BringUp(std::uint8_t lmc, const std::string& config) {
    Make(MixedRates(lmc)).StartDaemon();
    site().StartOpenSm(fmt::format("{}lmc {}\npartition_config_file {}\n{}", kWithPlugin, lmc,
                                   partitions_.string(), config));
    WaitForRules([](const PathRules&) { return true; });
  }

  void WaitForRules(const std::function<bool(const PathRules&)>& condition) {
    site().WaitForMap("the manager's rules", [&](const Map& map) {
      return IsSettled(map, whole()) && map.paths.rules && condition(*map.paths.rules);
    });
    map_ = mapclient::Snapshot::Open(site().run_dir().c_str()).value();
  }

  // Asked from the source, since the SA hides the ports of partitions that one is not in.
  std::string FromSa(Guid source, int slid, int dlid, std::uint16_t pkey) {
    std::vector<std::string> argv = {
        "saquery", "-p", "--slid", std::to_string(slid), "--dlid", std::to_string(dlid)};
    if (pkey != 0) argv.insert(argv.end(), {"--pkey", std::to_string(pkey)});
    const std::string text = Must(test::Run(Must(sim().At(source, argv)))).output;
    if (text.find("PathRecord dump") == std::string::npos) return kNoPath;
    const auto field = [&](const std::string& name) {
      std::smatch match;
      std::regex_search(text, match, std::regex("\t" + name + R"(\.+(\w+))"));
      return std::stoi(match[1], nullptr, 0);
    };
    constexpr int kValue = 0x3f;  // Beside a selector.
    return Spell({.slid = static_cast<std::uint16_t>(field("slid")),
                  .dlid = static_cast<std::uint16_t>(field("dlid")),
                  .pkey = static_cast<std::uint16_t>(field("pkey")),
                  .sl = static_cast<std::uint8_t>(field("sl")),
                  .rate = static_cast<std::uint8_t>(field("rate") & kValue),
                  .mtu = 128U << (field("mtu") & kValue),
                  .packet_life = static_cast<std::uint8_t>(field("pkt_life") & kValue),
                  .exact = 1});
  }

  static std::string Spell(const mapc_path& path) {
    return fmt::format("{} to {}, P_Key {:#x}, SL {}, rate {}, MTU {}, life {}, exact {}",
                       path.slid, path.dlid, path.pkey, path.sl, path.rate, path.mtu,
                       path.packet_life, path.exact);
  }

  struct Seen {
    std::set<int> rates, keys, dlids;
    int refusals = 0;
  };
  Seen CompareSample(std::span<const std::uint16_t> pkeys) {
    std::mt19937 random(5);
    Seen seen;
    for (int i = 0; i < 60; ++i) {
      const mapc_port from = map_.Port(random() % 16).value(),
                      to = map_.Port(random() % 16).value();
      const int offset = random() % (1 << to.lmc);
      const std::uint16_t pkey = pkeys[random() % pkeys.size()];
      const auto path = map_.Path(from.guid, to.guid, offset, pkey);
      EXPECT_THAT(path.status(), testing::AnyOf(MAPC_OK, MAPC_ERR_PARTITIONED));
      EXPECT_EQ(path ? Spell(*path) : kNoPath,
                FromSa(Guid{from.node_guid}, from.lid + offset, to.lid + offset, pkey))
          << "seed 5, pair " << i;
      seen.refusals += !path;
      if (!path) continue;
      seen.rates.insert(path->rate);
      seen.keys.insert(path->pkey);
      seen.dlids.insert(path->dlid);
    }
    return seen;
  }

  std::string Members(std::initializer_list<int> hosts, std::string_view membership) {
    std::string list = "SELF=full";
    for (const int host : hosts) {
      list += fmt::format(", {:#x}={}", Raw(Named(fmt::format("node{}", host))) + 1, membership);
    }
    return list;
  }

  ScratchDir scratch_;
  const std::filesystem::path partitions_ = scratch_ / "partitions.conf";
  mapclient::Snapshot map_;
  static constexpr std::array<std::uint16_t, 1> kAnyKey = {0};
};

TEST_F(PathsTest, EqualTheSasWithMixedRatesBeforeAndAfterARepair) {
  BringUp(0, "subnet_timeout 17\n");
  EXPECT_GE(CompareSample(kAnyKey).rates.size(), 4);
  Must(sim().Unlink(At("leaf1", 5)));
  site().Settle(Without(At("leaf1", 5)));
  map_ = mapclient::Snapshot::Open(site().run_dir().c_str()).value();
  EXPECT_EQ(CompareSample(kAnyKey).refusals, 0);
}

TEST_F(PathsTest, EqualTheSasWithTwoLidsForEachPort) {
  BringUp(1, "");
  EXPECT_GT(CompareSample(kAnyKey).dlids.size(), 16);
}

TEST_F(PathsTest, EqualTheSasOncePartitionsAreSetUp) {
  BringUp(0, "");
  Must(
      ReplaceFile(partitions_,
                  fmt::format("Default=0x7fff : ALL=limited, SELF=full;\n"
                              "red=0x0102, sl=3 : {};\nred=0x0102 : {};\nblue=0x0201, sl=6 : {};\n",
                              Members({1, 2, 3, 4, 5, 6}, "full"), Members({7, 8, 9}, "limited"),
                              Members({4, 5, 6, 7, 10, 11, 12, 13}, "full"))));
  kill(site().opensm().process().pid(), SIGHUP);
  WaitForRules([](const PathRules& rules) { return rules.members.size() >= 6; });
  const Seen seen = CompareSample(std::array<std::uint16_t, 5>{0, 0, 0, 0x8102, 0x0201});
  EXPECT_THAT(seen.keys, testing::IsSupersetOf({0x0102, 0x8102, 0x8201}));
  EXPECT_GT(seen.refusals, 0);
  EXPECT_THAT(Mapctl({"history"}), HasSubstr("partitions"));

  // Neither a reboot nor a restart of the daemon loses them.
  const OptionalPathRules rules = site().ActiveMap().paths;
  Must(sim().Clear(Named("node5")));
  EXPECT_EQ(site().Settle(Without(Named("node5"))).paths, rules);
  site().StartDaemon();
  Must(sim().ReLink(Named("node5")));
  EXPECT_EQ(site().Settle(whole()).paths, rules);
}

TEST_F(PathsTest, AreNotExactWithQos) {
  BringUp(0, "qos TRUE\n");
  const mapc_path path = map_.Path(map_.Port(1)->guid, map_.Port(9)->guid).value();
  EXPECT_EQ(std::tuple(path.exact, path.sl, path.hops), std::tuple(0, MAPC_SL_UNKNOWN, 4));
}

}  // namespace
}  // namespace mapperd::test
