// The look-ups that an MPI runtime makes: names, addresses, states, paths, places and rails. The
// tests use the C++ wrapper.
#include <gmock/gmock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/codec/codec.h"
#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "core/fabric/path_rules.h"
#include "core/fabric/pruning.h"
#include "fmt/core.h"
#include "mapclient.hpp"
#include "tests/unit/mapclient/published.h"

namespace mapperd::test {
namespace {

using testing::ElementsAre;

constexpr std::uint64_t kPrefix = 0xfec0'0000'0000'0001;

class RuntimeTest : public Published {
 protected:
  mapclient::Snapshot Show(bool installed = true) {
    EXPECT_EQ(writer_->Publish(map_, map_.changed_at, installed), absl::OkStatus());
    return mapclient::Snapshot::Open(run_dir_.c_str()).value();
  }
  Guid PortOf(std::size_t host, std::size_t port = 0) const {
    return HostsOf(map_.fabric).at(host).ports.at(port)->guid;
  }
  void Report(HostReport report) {
    const std::array reports = {std::make_shared<const HostReport>(std::move(report))};
    map_.fabric = WithReports(map_.fabric, reports).value();
  }
  void Edit(Guid port, const std::function<void(Node&)>& edit) {
    std::vector<Node> nodes(map_.fabric.nodes().begin(), map_.fabric.nodes().end());
    edit(*std::ranges::find(nodes, map_.fabric.FindEndPort(port)->id.node, &Node::guid));
    map_.fabric = Fabric(std::move(nodes));
  }
  // Hosts 0 and 1 are full members of partition 2, and 2 and 3 limited members of the default one.
  PathRules Rules() const {
    return {.manager = PortOf(7),
            .subnet_prefix = kPrefix,
            .packet_life = 18,
            .service_levels = {{PKey{2}, 5}, {PKey{0x7fff}, 0}},
            .members = {{{PKey{0x8002}, PKey{0xffff}}, {PortOf(0), PortOf(1)}},
                        {{PKey{0x7fff}}, {PortOf(2), PortOf(3)}}}};
  }
  void SetRules(PathRules rules) {
    map_.paths = {std::make_shared<const PathRules>(std::move(rules))};
  }
};

TEST_F(RuntimeTest, FindsAHostByEveryNameThatItAloneHas) {
  Edit(PortOf(0), [](Node& node) { node.mapped_name = "Apple.example.org"; });
  Report({.name = "a1",
          .ports = {{PortOf(0)}},
          .interfaces = {{"docker0", {}, {"172.17.0.1/16"}},
                         {"eth0", {}, {"10.0.0.1/24", "fd00::1/64"}},
                         {"ib0", PortOf(0), {"10.1.0.1/16"}}}});
  Report({.name = "node0003",  // An adapter says so too.
          .ports = {{PortOf(1)}},
          .interfaces = {{"docker0", {}, {"172.17.0.1/16"}}}});
  Edit(PortOf(0), [](Node& node) { node.description = "10 HCA-1"; });
  const mapclient::Snapshot map = Show();
  const auto name_of = [&](const char* text) {
    const auto host = map.FindName(text);
    return std::string(host ? map.Host(*host)->name : "");
  };
  for (const char* text : {"apple", "APPLE.example.ORG", "apple.example.org.", "alpha/apple", "A1",
                           "a1.example.org", "10.1.0.1", "fd00:0::1", "::ffff:10.0.0.1"}) {
    EXPECT_EQ(name_of(text), "Apple.example.org") << text;
  }
  for (const char* text : {"apple.example.com", "172.17.0.1", "10.9.9.9", "10.x", ".", "app"}) {
    EXPECT_EQ(name_of(text), "") << text;
  }
  EXPECT_EQ(name_of("node0005.cluster.example"), "node0005");
  EXPECT_EQ(map.FindAddress("10.1.0.1")->port, 0);
  EXPECT_EQ(map.FindAddress("10.0.0.1")->port, MAPC_NONE);
  EXPECT_EQ(map.FindAddress("apple").status(), MAPC_ERR_INVALID);
}

TEST_F(RuntimeTest, GivesWhatAnAgentReportsAndUnknownWithoutOne) {
  Report({.name = "node0001",
          .incarnation = 77,
          .ports = {{PortOf(0), "mlx5_2", PortNum{1}, "0000:3b:00.0", 1, kPrefix, {PKey{0xffff}}}},
          .interfaces = {{"br0", {}, {"10.3.0.1/24"}, true},
                         {"eth0", {}, {"fd00::1/64"}},
                         {"ib0", PortOf(0), {"10.1.0.1/16"}},
                         {"ib1", Guid{5}, {"10.2.0.1/16"}}}});
  EXPECT_EQ(DecodeMap(EncodeMap(map_)).value(), map_);
  const mapclient::Snapshot map = Show();
  const mapc_host host = map.Host(0).value();
  EXPECT_EQ(std::tuple(host.incarnation, host.has_agent), std::tuple(77, 1));
  std::vector<std::string> addresses;
  for (std::uint32_t i = 0; i < host.addresses; ++i) {
    const mapc_address one = map.Address(0, i).value();
    addresses.push_back(fmt::format("{} {}/{} {} {} {}", one.interface, one.text, one.prefix_length,
                                    one.network, static_cast<int>(one.port), one.is_ipv6));
  }
  EXPECT_THAT(addresses, ElementsAre("br0 10.3.0.1/24 1 -1 0", "eth0 fd00::1/64 0 -1 1",
                                     "ib0 10.1.0.1/16 1 0 0", "ib1 10.2.0.1/16 2 -1 0"));
  const auto facts = [&](std::uint32_t index) {
    const mapc_port port = map.Port(index).value();
    return fmt::format("{} {} '{}' {} {}", port.device, port.has_verbs, port.pci_address,
                       port.numa_node, port.pkeys);
  };
  EXPECT_EQ(facts(0), "mlx5_2 1 '0000:3b:00.0' 1 1");
  EXPECT_EQ(facts(1), "HCA-1 0 '' -1 0");
  EXPECT_EQ(map.PKey(Raw(PortOf(0)), 0).value(), 0xffff);
  EXPECT_EQ(map.PKey(Raw(PortOf(1)), 0).status(), MAPC_ERR_UNKNOWN);
  EXPECT_EQ(map.Host(1)->incarnation + map.Host(1)->has_agent + map.Host(1)->addresses, 0);
  EXPECT_THROW(map.Address(1, 0).value(), mapclient::Error);

  EXPECT_EQ(map.Info()->subnet_prefix, kPrefix);
  const auto by_gid = [&](std::uint64_t prefix) {
    const std::array gid = {htobe64(prefix), htobe64(Raw(PortOf(3)))};
    return map.FindGid(reinterpret_cast<const std::uint8_t*>(gid.data()))->host;
  };
  EXPECT_EQ(by_gid(kPrefix), 3);
  EXPECT_EQ(by_gid(0xfe80ULL << 48), 3);
  EXPECT_EQ(by_gid(kPrefix + 1), MAPC_NONE);
}

TEST_F(RuntimeTest, AHostGoesThroughEveryStateAndItsRebootRewritesNoHostsFile) {
  Report({.name = "node0001", .incarnation = 1, .ports = {{PortOf(0)}}});
  SetRules(Rules());
  const Fabric whole = map_.fabric;
  const Guid adapter = FirstAdapter(whole);
  const auto hosts_file = [&] {
    for (const auto& file : std::filesystem::directory_iterator(run_dir_)) {
      if (file.path().stem() == "map.hosts") return file.path();
    }
    return std::filesystem::path();
  };
  const auto state = [&] { return Show().Host(0)->state; };
  EXPECT_EQ(state(), MAPC_HOST_UP);
  const std::filesystem::path first = hosts_file();
  map_ = NextMap(map_, WithoutNodes(whole, {&adapter, 1}));
  EXPECT_EQ(state(), MAPC_HOST_DOWN);
  map_.fabric = whole;
  Edit(PortOf(0), [](Node& node) { node.ports[1].state = PortState::kInit; });
  EXPECT_EQ(state(), MAPC_HOST_UNKNOWN);
  EXPECT_EQ(Show().Path(Raw(PortOf(1)), Raw(PortOf(0))).status(), MAPC_ERR_UNREACHABLE);
  map_.fabric = whole;
  Report({.name = "node0001", .incarnation = 2, .ports = {{PortOf(0)}}});
  EXPECT_EQ(Show().Host(0)->incarnation, 2);
  map_.policy.drained_nodes = {adapter};
  EXPECT_EQ(state(), MAPC_HOST_DRAINED);
  EXPECT_EQ(Show().Port(0)->drained + Show().Port(1)->drained, 1);
  EXPECT_FALSE(first.empty());
  EXPECT_EQ(hosts_file(), first);
}

TEST_F(RuntimeTest, APathIsExactOnlyWithTheSmsRules) {
  const auto path = [&](std::size_t from, std::size_t to, std::uint16_t pkey = 0) {
    const auto found = Show().Path(Raw(PortOf(from)), Raw(PortOf(to)), 0, pkey);
    if (!found) return std::string(mapc_status_text(found.status()));
    return fmt::format("{:04x} SL {} life {} exact {}", found->pkey, found->sl, found->packet_life,
                       found->exact);
  };
  const std::string partitioned = mapc_status_text(MAPC_ERR_PARTITIONED);
  EXPECT_EQ(path(0, 1), "0000 SL 255 life 0 exact 0");
  PathRules rules = Rules();
  SetRules(rules);
  EXPECT_EQ(DecodeMap(EncodeMap(map_)).value(), map_);
  EXPECT_EQ(path(0, 1), "8002 SL 5 life 18 exact 1");
  EXPECT_EQ(path(0, 1, 0x7fff), "7fff SL 0 life 18 exact 1");
  EXPECT_EQ(Show(false).Path(Raw(PortOf(0)), Raw(PortOf(1)))->exact, 0);
  EXPECT_EQ(path(0, 0), "8002 SL 5 life 0 exact 1");
  EXPECT_EQ(path(2, 0), "7fff SL 0 life 18 exact 1");
  EXPECT_EQ(path(2, 0, 0x8002), partitioned);
  EXPECT_EQ(path(2, 3), partitioned);
  EXPECT_EQ(path(0, 4), "0000 SL 255 life 0 exact 0");
  Report({.name = "node0005", .ports = {{.guid = PortOf(4), .keys = {PKey{0x7fff}}}}});
  EXPECT_EQ(path(0, 4), "ffff SL 255 life 0 exact 0");
  rules.needs_sa_query = true;
  SetRules(rules);
  EXPECT_EQ(path(0, 1), "0000 SL 255 life 0 exact 0");
  EXPECT_EQ(path(0, 1, 0x8002), "8002 SL 255 life 0 exact 0");
  EXPECT_EQ(Show().Path(Raw(PortOf(0)), Raw(PortOf(1)), 1).status(), MAPC_ERR_INVALID);
}

TEST_F(RuntimeTest, RulesOutlastARebootButNotTheirMaster) {
  const PathRules whole = Rules();
  const OptionalPathRules first = NextRules({}, &whole, map_.fabric);
  ASSERT_EQ(*first.rules, whole);
  PathRules fewer = whole;
  fewer.members.begin()->second.pop_back();
  EXPECT_EQ(NextRules(first, &fewer, map_.fabric).rules, first.rules);
  EXPECT_EQ(NextRules(first, nullptr, map_.fabric).rules, first.rules);
  const Fabric taken_over({map_.fabric.nodes().begin(), map_.fabric.nodes().end()},
                          {{PortOf(6), SubnetManager::State::kMaster}});
  EXPECT_EQ(NextRules(first, nullptr, taken_over).rules, nullptr);
  EXPECT_EQ(NextRules(first, &whole, taken_over).rules, nullptr);

  const Map without = map_;
  map_.paths = first;
  EXPECT_EQ(ApplyDelta(map_, EncodeDelta(map_, without)).value(), without);
  EXPECT_EQ(ApplyDelta(map_, EncodeDelta(map_, map_)).value(), map_);
}

TEST_F(RuntimeTest, PlacesFollowTheCablesWhateverTheNamesAndFaults) {
  // Each leaf has three hosts and each pod nine. The hosts' names do not reveal their places.
  const Fabric tree = FatTree3(6);
  std::vector<Node> nodes(tree.nodes().begin(), tree.nodes().end());
  std::vector<std::string> names;
  for (Node& node : nodes) {
    if (node.IsSwitch()) continue;
    node.description = names.emplace_back(fmt::format("n{}", names.size() * 23 % 54)) + " HCA-1";
  }
  map_ = FirstMap(Fabric(std::move(nodes)));
  const mapclient::Snapshot map = Show();
  const std::vector<mapc_place> places = map.Places(names).value();
  for (std::size_t a = 0; a < places.size(); ++a) {
    for (std::size_t b = 0; b < places.size(); ++b) {
      const bool same_leaf = a / 3 == b / 3, same_pod = a / 9 == b / 9;
      ASSERT_EQ(places[a].leaf == places[b].leaf, same_leaf) << a << " " << b;
      ASSERT_EQ(places[a].pod == places[b].pod, same_pod) << a << " " << b;
      ASSERT_EQ(places[a].order / 3 == places[b].order / 3, same_leaf) << a << " " << b;
      ASSERT_EQ(places[a].order / 9 == places[b].order / 9, same_pod) << a << " " << b;
      ASSERT_EQ(map.Distance(places[a].host, places[b].host).value(), a == b      ? 0
                                                                      : same_leaf ? 2
                                                                      : same_pod  ? 4
                                                                                  : 6);
    }
  }
  const Guid leaf = map_.fabric.switches()[0];
  map_ = NextMap(map_, WithoutNodes(map_.fabric, {&leaf, 1}));
  writer_.reset();
  std::filesystem::remove_all(run_dir_);
  RestartWriter();
  const auto after = Show().Places({names[0], "stranger", names[40]}).value();
  EXPECT_EQ(std::tuple(after[0].order, after[0].pod, after[0].state),
            std::tuple(places[0].order, places[0].pod, MAPC_HOST_DOWN));
  EXPECT_EQ(std::tuple(after[1].host, after[1].leaf, after[1].state),
            std::tuple(MAPC_NONE, MAPC_NONE, MAPC_HOST_UNKNOWN));
  EXPECT_EQ(after[2].order, places[40].order);
}

TEST_F(RuntimeTest, ATorusHasNoPodsAndItsOrderKeepsToNeighbours) {
  map_ = FirstMap(Torus(3, 1));
  std::vector<std::string> names;
  for (const Host& host : HostsOf(map_.fabric)) names.push_back(host.name);
  const mapclient::Snapshot map = Show();
  std::vector<mapc_place> places = map.Places(names).value();
  std::ranges::sort(places, {}, &mapc_place::order);
  for (std::size_t i = 1; i < places.size(); ++i) {
    EXPECT_EQ(places[i].pod, MAPC_NONE);
    EXPECT_EQ(map.Distance(places[i - 1].host, places[i].host).value(), 3) << i;
  }
}

TEST_F(RuntimeTest, APeersRailComesFromTheCablingOrIsUnknown) {
  FabricBuilder builder;
  const Guid spine = builder.AddSwitch("spine", 16);
  std::vector<Guid> leaves;
  for (int i = 0; i < 6; ++i) {
    builder.Connect(leaves.emplace_back(builder.AddSwitch(fmt::format("leaf{}", i), 8)), spine);
  }
  // Each pair of hosts has two leaves. The last host's cables are crossed.
  for (int host = 0; host < 6; ++host) {
    for (int rail = 0; rail < 2; ++rail) {
      builder.Connect(builder.AddAdapter(fmt::format("h{} mlx5_{}", host, rail)),
                      leaves[host / 2 * 2 + (host == 5 ? 1 - rail : rail)]);
    }
  }
  builder.Connect(builder.AddHost("single"), leaves[0]);
  map_ = FirstMap(builder.Build());
  const mapclient::Snapshot map = Show();
  for (const std::uint32_t rail : {0, 1}) {
    for (const std::uint32_t peer : {0, 1, 2, 3}) {
      EXPECT_EQ(map.RailPeer(Raw(PortOf(0, rail)), peer).value(), rail) << peer;
    }
    EXPECT_EQ(map.RailPeer(Raw(PortOf(4, rail)), 5).value(), 1 - rail);
    EXPECT_EQ(map.RailPeer(Raw(PortOf(0, rail)), 5).status(), MAPC_ERR_UNKNOWN);
    EXPECT_EQ(map.RailPeer(Raw(PortOf(0, rail)), 6).value(), 0);
  }
}

TEST_F(RuntimeTest, EachLocalSubnetKnowsWhichHostThisIs) {
  Show();
  const std::string second = run_dir_.string() + "-storage";
  std::filesystem::create_directory(run_dir_.string() + "-empty");
  const auto store = MapFileStore::Open(second, {});
  const auto image = CompileMap(nullptr, map_).value();
  ASSERT_OK(store->SetOwnPorts({Guid{1}, PortOf(5)}));
  ASSERT_OK(store->Activate(store->Stage(nullptr, image->patch(), image->digest()).value(), {}));
  EXPECT_THAT(mapclient::Subnets((run_dir_ / "").c_str()).value(), ElementsAre(run_dir_, second));
  EXPECT_THAT(mapclient::Subnets((scratch_ / "none/run").c_str()).value(), ElementsAre());
  EXPECT_EQ(Show().Self().status(), MAPC_ERR_UNKNOWN_HOST);
  EXPECT_EQ(mapclient::Snapshot::Open(second.c_str())->Self().value(), 5);
  ASSERT_OK(store->SetOwnPorts({PortOf(2)}));
  EXPECT_EQ(mapclient::Snapshot::Open(second.c_str())->Self().value(), 2);
}

// In this mode the kernel kills a process for any system call but read, write and exit.
TEST_F(RuntimeTest, AForkedChildLooksUpEveryPeerWithNoSystemCall) {
  SetRules(Rules());
  const mapclient::Snapshot map = Show();
  const std::uint64_t own = Raw(PortOf(0));
  const pid_t child = fork();
  if (child == 0) {
    int answers = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0 ? 0 : 100;
    for (std::uint32_t peer = 0; peer < 8; ++peer) {
      const char* name = map.Host(peer)->name;
      mapc_place place;
      answers += mapc_snapshot_places(map.get(), &name, 1, &place, sizeof(place)) == MAPC_OK &&
                 map.Path(own, map.Port(peer)->guid) && map.Distance(0, peer);
    }
    syscall(SYS_exit, answers);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, W_EXITCODE(8, 0));
}

}  // namespace
}  // namespace mapperd::test
