#include "libmapclient/src/reach.h"

#include "gmock/gmock.h"

namespace mapclient {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Host = HostTable::Host;

// "ib0 10.1.0.7/16". Interfaces that start with "ib" are IPoIB, and "far" ones another subnet's.
HostTable::Address AddressOf(const std::string& text) {
  const std::size_t space = text.find(' '), slash = text.find('/');
  HostTable::Address address{text.substr(0, space), text.substr(space + 1, slash - space - 1),
                             static_cast<std::uint32_t>(std::stoi(text.substr(slash + 1)))};
  if (text.starts_with("far")) address.network = MAPC_NETWORK_OTHER_SUBNET;
  if (text.starts_with("ib")) address.network = MAPC_NETWORK_FABRIC;
  if (text.starts_with("ib")) address.port = 0;
  return address;
}

Host WithAgent(std::uint16_t guid, const std::vector<std::string>& addresses) {
  Host host{"n1", MAPC_HOST_UP, true, {{guid, guid, MAPC_PORT_ACTIVE, 1, true, false, "mlx5_0"}}};
  for (const std::string& text : addresses) host.addresses.push_back(AddressOf(text));
  return host;
}

Host WithNoAgent(std::uint16_t guid) {
  return {"other", MAPC_HOST_UP, false, {{guid, guid, MAPC_PORT_ACTIVE, 1, false, false, "HCA-1"}}};
}

class ReachTest : public testing::Test {
 protected:
  void Give(const std::vector<std::string>& ours, const std::vector<std::string>& theirs) {
    alpha_.hosts = {WithAgent(1, ours)};
    beta_.hosts = {WithAgent(2, theirs)};
  }
  void JoinFabrics() {
    alpha_.hosts.push_back(WithNoAgent(2));
    beta_.hosts.push_back(WithNoAgent(1));
  }
  // Also checks that the order of the two makes no difference.
  mapc_reach Find(const Endpoint& from, const Endpoint& to) const {
    const RouteFinder routes = [this](auto, auto) { return route_; };
    const mapc_reach reach = FindReach(from, to, routes), back = FindReach(to, from, routes);
    EXPECT_EQ(back.kind, reach.kind);
    EXPECT_EQ(back.cause, reach.cause);
    EXPECT_EQ(back.ends[1].settings, reach.ends[0].settings);
    return reach;
  }
  mapc_reach Across() const { return Find({alpha_, alpha_.hosts[0]}, {beta_, beta_.hosts[0]}); }
  mapc_reach Within() const { return Find({alpha_, alpha_.hosts[0]}, {alpha_, alpha_.hosts[1]}); }

  HostTable alpha_{"alpha"};
  HostTable beta_{"beta"};
  Route route_ = Route::kWorks;
};

TEST_F(ReachTest, AMachineOnBothFabricsIsNoOverlap) {
  Give({"eth0 10.0.0.1/16"}, {"eth0 10.0.0.2/16"});
  const auto alone = Across().kind;
  alpha_.hosts.push_back(WithAgent(3, {"eth0 10.0.0.9/16", "ib0 10.1.0.9/16", "far 10.2.0.9/16"}));
  beta_.hosts.push_back(WithAgent(4, {"eth0 10.0.0.9/16", "far 10.1.0.9/16", "ib1 10.2.0.9/16"}));
  EXPECT_EQ(Across().kind, alone);
  beta_.hosts.back().addresses.resize(1);
  EXPECT_NE(Across().kind, alone);
}

TEST_F(ReachTest, SeparateFabricsLeaveIp) {
  const struct {
    const char* why;
    std::vector<std::string> ours, theirs;
    mapc_reach_kind kind;
    const char* said;  // Our address, or why there is none.
  } kCases[] = {
      {"one Ethernet", {"eth0 10.0.1.1/16"}, {"eth0 10.0.2.1/16"}, MAPC_REACH_IP, "10.0.1.1"},
      {"two", {"eth0 10.0.1.1/24"}, {"eth0 10.0.2.1/24"}, MAPC_REACH_ROUTED, "10.0.1.1"},
      {"equal IPoIB ranges",
       {"ib0 10.1.0.1/16"},
       {"ib0 10.1.0.2/16"},
       MAPC_REACH_NONE,
       "two separate"},
      {"Ethernet beside them",
       {"ib0 10.1.0.1/16", "eth0 10.0.1.1/16"},
       {"ib0 10.1.0.2/16", "eth0 10.0.2.1/16"},
       MAPC_REACH_IP,
       "10.0.1.1"},
      {"a router beside them",
       {"ib0 10.1.0.1/16", "eth0 10.2.0.1/16"},
       {"ib0 10.1.0.2/16", "eth0 10.3.0.1/16"},
       MAPC_REACH_ROUTED,
       "10.2.0.1"},
      {"Ethernet is the likelier to be routed",
       {"ib0 10.1.0.1/16", "eth0 10.2.0.1/16"},
       {"ib0 10.4.0.2/16", "eth0 10.3.0.1/16"},
       MAPC_REACH_ROUTED,
       "10.2.0.1"},
      {"one address twice",
       {"eth0 10.0.0.1/16"},
       {"eth0 10.0.0.1/16"},
       MAPC_REACH_NONE,
       "both have"},
      {"nested ranges", {"eth0 10.0.0.1/8"}, {"eth0 10.5.0.1/16"}, MAPC_REACH_NONE, "overlaps"},
      {"IPoIB is no Ethernet",
       {"ib0 10.0.0.1/16"},
       {"eth0 10.0.0.2/16"},
       MAPC_REACH_NONE,
       "but not on"},
      {"our IPoIB hides their Ethernet",
       {"ib0 10.3.0.9/16", "eth0 10.2.0.1/16"},
       {"eth0 10.3.0.1/16"},
       MAPC_REACH_NONE,
       "but not on"},
      {"a longer prefix wins",
       {"eth0 10.0.1.1/16", "eth1 10.0.2.9/24"},
       {"eth0 10.0.2.1/16"},
       MAPC_REACH_NONE,
       "overlaps"},
      {"a second port may be on our fabric",
       {"ib0 10.1.0.1/16"},
       {"far0 10.1.0.2/16"},
       MAPC_REACH_IP,
       "10.1.0.1"},
      {"IPv6", {"eth0 fd00::1/64"}, {"eth0 fd00::2/64"}, MAPC_REACH_IP, "fd00::1"},
      {"IPv4 first",
       {"eth0 fd00::1/64", "eth1 10.0.0.1/8"},
       {"eth0 fd00::2/64", "eth1 10.0.0.2/8"},
       MAPC_REACH_IP,
       "10.0.0.1"},
      {"one version each", {"eth0 fd00::1/64"}, {"eth0 10.0.0.2/8"}, MAPC_REACH_NONE, "IP version"},
      {"a name for a shell", {"eth0 10.0.0.1/8"}, {"$(x) 10.0.0.2/8"}, MAPC_REACH_NONE, "usable"},
  };
  for (const auto& row : kCases) {
    SCOPED_TRACE(row.why);
    Give(row.ours, row.theirs);
    const mapc_reach reach = Across();
    EXPECT_EQ(reach.kind, row.kind);
    EXPECT_FALSE(reach.verified);
    EXPECT_THAT(reach.notes, Contains(HasSubstr("fabrics are separate")));
    if (row.kind == MAPC_REACH_NONE) {
      EXPECT_THAT(reach.text + testing::PrintToString(reach.notes), HasSubstr(row.said));
      EXPECT_THAT(reach.ends[0].settings, IsEmpty());
    } else {
      EXPECT_EQ(reach.ends[0].address, row.said);
      EXPECT_THAT(reach.text, HasSubstr("unverified"));
    }
  }
}

TEST_F(ReachTest, TcpKeepsRuntimesOffTheVerbsDevices) {
  Give({"eth0 10.0.1.1/16"}, {"eno1 10.0.2.1/16"});
  EXPECT_THAT(
      Across().ends[1].settings,
      ElementsAre("FI_PROVIDER=tcp", "FI_SOCKETS_IFACE=eno1", "FI_TCP_IFACE=eno1",
                  "NCCL_IB_DISABLE=1", "NCCL_SOCKET_IFNAME==eno1", "OMPI_MCA_btl=^ofi,openib,uct",
                  "OMPI_MCA_btl_tcp_if_include=10.0.0.0/16", "UCX_NET_DEVICES=eno1"));
}

TEST_F(ReachTest, OtherHostsShowThatARangeIsTwoNetworks) {
  Give({"eth0 10.0.0.1/16"}, {"eth0 10.0.0.2/16"});
  alpha_.hosts.push_back(WithAgent(3, {"eth0 10.0.9.9/16"}));
  beta_.hosts.push_back(WithAgent(4, {"eth0 10.0.9.9/16"}));
  EXPECT_EQ(Across().cause, MAPC_CAUSE_OVERLAP);
  EXPECT_THAT(Across().notes, Contains(HasSubstr("both have the address 10.0.9.9")));
  beta_.hosts[1].state = MAPC_HOST_DOWN;  // Its address may have been given away.
  EXPECT_EQ(Across().kind, MAPC_REACH_IP);
}

TEST_F(ReachTest, AContainerBridgeJoinsNothing) {
  alpha_.hosts = {WithAgent(1, {"docker0 172.17.0.1/16"}), WithAgent(2, {"docker0 172.17.0.1/16"})};
  route_ = Route::kMissing;
  EXPECT_EQ(Within().kind, MAPC_REACH_NONE);
  EXPECT_THAT(Within().notes, Contains(HasSubstr("several hosts of one cluster")));
}

TEST_F(ReachTest, TwoClustersShareAFabricIfTheirPortsShowIt) {
  Give({"ib0 10.1.0.1/16"}, {"ib0 10.1.0.2/16"});
  beta_.hosts[0].ports[0].device = "mlx5_3";
  JoinFabrics();
  const mapc_reach reach = Across();
  EXPECT_EQ(reach.kind, MAPC_REACH_RDMA);
  EXPECT_TRUE(reach.verified);
  EXPECT_THAT(reach.notes, IsEmpty());
  EXPECT_THAT(reach.ends[0].settings, Contains("UCX_NET_DEVICES=mlx5_0:1"));
  EXPECT_THAT(reach.ends[1].settings, Contains("UCX_NET_DEVICES=mlx5_3:1"));
  EXPECT_THAT(reach.ends[1].settings, Contains("FI_TCP_IFACE=ib0"));
  EXPECT_EQ(Find({alpha_, alpha_.hosts[1]}, {beta_, beta_.hosts[0]}).kind, MAPC_REACH_SAME_HOST);

  route_ = Route::kUnknown;
  EXPECT_EQ(Across().kind, MAPC_REACH_RDMA);
  EXPECT_FALSE(Across().verified);

  route_ = Route::kWorks;
  beta_.hosts[0].ports[0].has_verbs = false;
  EXPECT_EQ(Across().text, "TCP on 10.1.0.0/16, over IPoIB");
  EXPECT_TRUE(Across().verified);
}

TEST_F(ReachTest, AnAdapterThatMovedJoinsNoFabrics) {
  Give({"ib0 10.1.0.1/16"}, {"ib0 10.1.0.2/16"});
  alpha_.hosts.push_back(WithNoAgent(2));
  alpha_.hosts[1].ports[0].state = MAPC_PORT_DOWN;
  EXPECT_EQ(Across().cause, MAPC_CAUSE_OVERLAP);
}

TEST_F(ReachTest, ABrokenFabricLeavesEthernetOrNothing) {
  for (const auto& [route, cause] : {std::pair(Route::kMissing, MAPC_CAUSE_NO_ROUTE),
                                     std::pair(Route::kPartitioned, MAPC_CAUSE_PARTITIONED)}) {
    route_ = route;
    alpha_.hosts = {WithAgent(1, {"ib0 10.1.0.1/16"}), WithAgent(2, {"ib0 10.1.0.2/16"})};
    EXPECT_EQ(Within().cause, cause);
    alpha_.hosts[0].addresses.push_back(AddressOf("eth0 10.0.0.1/16"));
    alpha_.hosts[1].addresses.push_back(AddressOf("eth0 10.0.0.2/16"));
    EXPECT_EQ(Within().ends[0].interface, "eth0");
  }
}

TEST_F(ReachTest, TheHostsOfADumpHaveBareNames) {
  alpha_ = {"", 0, {WithNoAgent(1), WithNoAgent(2)}};
  EXPECT_EQ(Within().ends[0].name, "other");
}

TEST_F(ReachTest, UnknownIsSaidAndNotGuessed) {
  Give({"eth0 10.0.0.1/16"}, {});
  beta_.hosts = {WithNoAgent(2)};
  EXPECT_EQ(Across().kind, MAPC_REACH_UNKNOWN);
  EXPECT_EQ(Across().cause, MAPC_CAUSE_NO_AGENT);
  JoinFabrics();
  EXPECT_EQ(Across().kind, MAPC_REACH_RDMA);
  EXPECT_THAT(Across().ends[1].settings, IsEmpty());
  EXPECT_THAT(Across().notes, ElementsAre(HasSubstr("beta/other has no agent")));
  beta_.hosts[0].state = MAPC_HOST_DOWN;
  EXPECT_EQ(Across().cause, MAPC_CAUSE_HOST_DOWN);
}

}  // namespace
}  // namespace mapclient
