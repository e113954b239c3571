#include <array>
#include <thread>

#include "core/fabric/hosts.h"
#include "core/fabric/pruning.h"
#include "core/verify/trace.h"
#include "tests/unit/mapclient/published.h"

namespace mapperd::test {
namespace {

using LookupTest = Published;

mapc_port PortAt(const Snapshot& snapshot, std::uint32_t host, std::uint32_t index) {
  mapc_port port{};
  EXPECT_EQ(mapc_snapshot_port(snapshot.get(), host, index, &port, sizeof(port)), MAPC_OK);
  return port;
}

TEST_F(LookupTest, DescribesAHostAndItsPorts) {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf\x1b", 8);
  builder.Connect(builder.AddHost("apple"), leaf);
  builder.Connect(builder.AddAdapter("Pear mlx5_0"), leaf);
  const Guid second = builder.AddAdapter("Pear mlx5_1", 2);
  builder.Connect({second, PortNum{2}}, {leaf, PortNum{7}}, 4, Speed::kEdr);
  builder.node(second).ports[2].lid = Lid{40};
  builder.node(second).ports[2].lmc = 2;
  builder.node(leaf).ports[7].mtu = 2048;
  const Snapshot snapshot = Publish(FirstMap(builder.Build()));
  writer_.reset();

  EXPECT_STREQ(InfoOf(snapshot).cluster, "alpha");
  EXPECT_EQ(InfoOf(snapshot).hosts, 2);
  std::uint32_t index = 9;
  for (const char* name : {"", "pea", "beta/pear", "alpha/", "leaf"}) {
    EXPECT_EQ(mapc_snapshot_find_name(snapshot.get(), name, &index), MAPC_ERR_UNKNOWN_HOST) << name;
  }
  EXPECT_EQ(index, 9);
  for (const char* name : {"Pear", "pEAR", "ALPHA/pear"}) {
    ASSERT_EQ(mapc_snapshot_find_name(snapshot.get(), name, &index), MAPC_OK) << name;
  }
  mapc_host host;
  ASSERT_EQ(mapc_snapshot_host(snapshot.get(), index, &host, sizeof(host)), MAPC_OK);
  EXPECT_STREQ(host.name, "Pear");
  EXPECT_EQ(std::tuple(host.name_source, host.present, host.ports),
            std::tuple(MAPC_NAME_DESCRIPTION, 1, 2));
  const mapc_port port = PortAt(snapshot, index, 1);
  EXPECT_EQ(std::tuple(port.guid, port.node_guid, port.number),
            std::tuple(Raw(second) + 2, Raw(second), 2));
  EXPECT_EQ(std::tuple(port.lid, port.lmc, port.state), std::tuple(40, 2, MAPC_PORT_ACTIVE));
  EXPECT_EQ(std::tuple(port.megabits_per_second, port.mtu), std::tuple(100'000, 2048));
  EXPECT_EQ(std::tuple(port.leaf_guid, port.leaf_port), std::tuple(Raw(leaf), 7));
  EXPECT_STREQ(port.device, "mlx5_1");
  EXPECT_STREQ(port.leaf_name, "leaf\\x1b");

  EXPECT_EQ(mapc_snapshot_find_guid(snapshot.get(), 1, &index, nullptr), MAPC_ERR_UNKNOWN_PORT);
  EXPECT_EQ(mapc_snapshot_find_guid(snapshot.get(), Raw(leaf), &index, nullptr),
            MAPC_ERR_UNKNOWN_HOST);
  for (const std::uint16_t lid : {0, 39, 0xffff}) {
    EXPECT_EQ(mapc_snapshot_find_lid(snapshot.get(), lid, &index, nullptr), MAPC_ERR_UNKNOWN_PORT);
  }
}

TEST_F(LookupTest, AnAgentNamesItsHostAndItsDevices) {
  Host reported = HostsOf(map_.fabric)[0];
  reported.name = "apple";
  map_.fabric = WithReports(map_.fabric, std::array{ReportOf(reported, 1)}).value();
  const Snapshot snapshot = Publish(map_);
  mapc_host host;
  ASSERT_EQ(mapc_snapshot_host(snapshot.get(), 0, &host, sizeof(host)), MAPC_OK);
  EXPECT_STREQ(host.name, "apple");
  EXPECT_EQ(host.name_source, MAPC_NAME_AGENT);
  EXPECT_STREQ(PortAt(snapshot, 0, 0).device, "mlx5_0");
}

TEST_F(LookupTest, FindsEveryHostByNameGuidAndLid) {
  for (std::uint64_t seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Snapshot snapshot = Publish(FirstMap(RandomFabric(seed, 15, 9)));
    const std::vector<Host> hosts = HostsOf(map_.fabric);
    ASSERT_EQ(InfoOf(snapshot).hosts, hosts.size());
    for (std::uint32_t h = 0; h < hosts.size(); ++h) {
      std::uint32_t host = 0, port = 0;
      ASSERT_EQ(mapc_snapshot_find_name(snapshot.get(), hosts[h].name.c_str(), &host), MAPC_OK);
      ASSERT_EQ(host, h);
      for (std::uint32_t p = 0; p < hosts[h].ports.size(); ++p) {
        const EndPort& end = *hosts[h].ports[p];
        ASSERT_EQ(mapc_snapshot_find_guid(snapshot.get(), Raw(end.guid), &host, &port), MAPC_OK);
        ASSERT_EQ(std::pair(host, port), std::pair(h, p));
        const int last_lid = Raw(end.lid) + (1 << end.lmc) - 1;
        ASSERT_EQ(mapc_snapshot_find_lid(snapshot.get(), last_lid, &host, &port), MAPC_OK);
        ASSERT_EQ(std::pair(host, port), std::pair(h, p));
      }
    }
  }
}

TEST_F(LookupTest, AnAbsentHostIsDownAndLosesALidThatIsReused) {
  const Guid gone = FirstAdapter(map_.fabric);
  const Lid lid = map_.fabric.Find(gone)->ports[1].lid;
  Map map = NextMap(map_, WithoutNodes(map_.fabric, {&gone, 1}));
  std::vector<Node> nodes(map.fabric.nodes().begin(), map.fabric.nodes().end());
  nodes.back().ports[1].lid = lid;
  map.fabric = Fabric(nodes);
  const Snapshot snapshot = Publish(map);

  mapc_host host;
  ASSERT_EQ(mapc_snapshot_host(snapshot.get(), 0, &host, sizeof(host)), MAPC_OK);
  EXPECT_EQ(host.present, 0);
  EXPECT_EQ(PortAt(snapshot, 0, 0).state, MAPC_PORT_DOWN);
  EXPECT_EQ(PortAt(snapshot, 0, 0).lid, 0);
  std::uint32_t index = 0;
  ASSERT_EQ(mapc_snapshot_find_lid(snapshot.get(), Raw(lid), &index, nullptr), MAPC_OK);
  EXPECT_EQ(index, 7);
}

TEST_F(LookupTest, HopsAgreeWithTheVerifierFromSeveralThreads) {
  std::array<std::atomic<int>, MAPC_ERR_TIMEOUT> outcomes{};
  const auto compare = [&](const Snapshot& snapshot) {
    for (const EndPort& from : map_.fabric.end_ports()) {
      for (const EndPort& to : map_.fabric.end_ports()) {
        if (!from.present || !to.present || from.guid == to.guid) continue;
        const Route route = Trace(map_.fabric, map_.routing.routes, from, {to.guid});
        std::uint32_t hops = 0;
        const mapc_status got =
            mapc_snapshot_hops(snapshot.get(), Raw(from.guid), Raw(to.guid), &hops);
        ++outcomes[got];
        ASSERT_EQ(got, route.ending == Ending::kDelivered ? MAPC_OK
                       : route.ending == Ending::kUnknown ? MAPC_ERR_UNREAD_TABLE
                                                          : MAPC_ERR_UNREACHABLE);
        const int host_ends =
            (from.role != EndPort::Role::kSwitch) + (to.role != EndPort::Role::kSwitch);
        ASSERT_EQ(hops, got == MAPC_OK ? route.hops.size() - 1 + host_ends : 0);
      }
    }
  };
  for (std::uint64_t seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    for (const Map& map : RandomHistory(seed, 20)) {
      const Snapshot snapshot = Publish(map);
      const std::jthread other(compare, snapshot);
      ASSERT_NO_FATAL_FAILURE(compare(snapshot));
    }
  }
  for (const int status : {MAPC_OK, MAPC_ERR_UNREACHABLE, MAPC_ERR_UNREAD_TABLE}) {
    EXPECT_GT(outcomes[status], 0) << status;
  }
}

TEST_F(LookupTest, HopsWithoutASwitch) {
  FabricBuilder builder;
  const Guid a = builder.AddHost("a"), b = builder.AddHost("b");
  builder.Connect(a, b);
  const Snapshot snapshot = Publish(Map{.epoch = Epoch{1}, .fabric = builder.Build()});
  std::uint32_t hops = 9;
  EXPECT_EQ(mapc_snapshot_hops(snapshot.get(), Raw(a) + 1, 5, &hops), MAPC_ERR_UNKNOWN_PORT);
  EXPECT_EQ(hops, 9);
  EXPECT_EQ(mapc_snapshot_hops(snapshot.get(), Raw(a) + 1, Raw(b) + 1, &hops), MAPC_OK);
  EXPECT_EQ(hops, 1);
  EXPECT_EQ(mapc_snapshot_hops(snapshot.get(), Raw(a) + 1, Raw(a) + 1, &hops), MAPC_OK);
  EXPECT_EQ(hops, 0);
}

TEST_F(LookupTest, ANewerCallersLargerStructIsZeroedAtItsEnd) {
  const Snapshot snapshot = Publish(map_);
  struct {
    mapc_host host;
    std::uint64_t newer = 7;
    std::uint64_t beyond = 7;
  } grown;
  ASSERT_EQ(mapc_snapshot_host(snapshot.get(), 0, &grown.host, sizeof(mapc_host) + 8), MAPC_OK);
  EXPECT_STREQ(grown.host.name, "node0001");
  EXPECT_EQ(grown.newer, 0);
  EXPECT_EQ(grown.beyond, 7);
}

TEST_F(LookupTest, WrongCallsAreRefused) {
  Snapshot snapshot;
  EXPECT_EQ(TryOpen(snapshot), MAPC_ERR_NO_MAP);
  snapshot = Publish(map_);
  mapc_snapshot* map = snapshot.get();
  mapc_host host;
  mapc_port port;
  std::uint32_t number = 0;
  for (const mapc_status status : {
           mapc_snapshot_open(nullptr, nullptr),
           mapc_snapshot_info(map, nullptr, sizeof(mapc_info)),
           mapc_snapshot_host(map, 8, &host, sizeof(host)),
           mapc_snapshot_host(map, 0, &host, offsetof(mapc_host, incarnation) - 1),
           mapc_snapshot_port(map, 0, 1, &port, sizeof(port)),
           mapc_snapshot_port(map, 8, 0, &port, sizeof(port)),
           mapc_snapshot_find_name(map, nullptr, &number),
           mapc_snapshot_find_guid(nullptr, 1, &number, nullptr),
           mapc_snapshot_find_lid(map, 1, nullptr, nullptr),
           mapc_snapshot_hops(map, 1, 1, nullptr),
           mapc_watch_open(nullptr, nullptr, nullptr),
           mapc_watch_next(nullptr, 0, &map),
       }) {
    EXPECT_EQ(status, MAPC_ERR_INVALID);
  }
}

}  // namespace
}  // namespace mapperd::test
