#include "common/mapfile/map_compiler.h"

#include <map>

#include "core/fabric/generate.h"
#include "core/fabric/hosts.h"
#include "core/fabric/pruning.h"
#include "core/routing/repair.h"
#include "fmt/core.h"
#include "tests/unit/mapfile/machine.h"

namespace mapperd::test {
namespace {

// All that libmapclient says of the map's hosts, LIDs and routes.
std::vector<std::string> Answers(const Machine& machine, const Map& map) {
  const std::shared_ptr<mapc_snapshot> snapshot = machine.Snapshot();
  EXPECT_TRUE(snapshot);
  std::vector<std::string> answers;
  mapc_host host;
  for (std::uint32_t h = 0; mapc_snapshot_host(snapshot.get(), h, &host, sizeof(host)) == 0; ++h) {
    answers.push_back(fmt::format("{} {} {}", host.name, host.name_source, host.present));
    mapc_port port;
    for (int p = 0; mapc_snapshot_port(snapshot.get(), h, p, &port, sizeof(port)) == 0; ++p) {
      answers.push_back(fmt::format("{} {} {} {} {} {} {}", port.guid, port.device, port.state,
                                    port.lid, port.megabits_per_second, port.mtu, port.leaf_name));
    }
  }
  for (const EndPort& to : map.fabric.end_ports()) {
    std::uint32_t owner = 0;
    const int found = mapc_snapshot_find_lid(snapshot.get(), Raw(to.lid), &owner, nullptr);
    std::string& line = answers.emplace_back(fmt::format("{} {}:", found, owner));
    for (const EndPort& from : map.fabric.end_ports()) {
      std::uint32_t hops = 0;
      line += static_cast<char>(
          'a' + mapc_snapshot_hops(snapshot.get(), Raw(from.guid), Raw(to.guid), &hops));
      line += std::to_string(hops);
    }
  }
  return answers;
}

// `whole` with a few of its nodes and cables missing, as faults leave it.
Map RandomFaults(const Map& map, const Fabric& whole, std::mt19937_64& random) {
  const Guid node = whole.nodes()[random() % whole.nodes().size()].guid;
  const PortId port{whole.switches()[random() % whole.switches().size()],
                    static_cast<PortNum>(1 + random() % 6)};
  Map next = NextMap(map, WithoutLinks(WithoutNodes(whole, {&node, random() % 2}), {&port, 1}));
  Routes& routes = next.routing.routes;
  const Write write{static_cast<std::uint32_t>(random() % routes.columns.size()),
                    static_cast<Row>(random() % routes.switches.size()), port.port};
  routes = Apply(routes, {&write, 1});
  return next;
}

// Makes each pair of adapters claim the same name, or the same LID.
Fabric WithConflicts(const Fabric& fabric, bool names) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].IsSwitch()) continue;
    if (names) nodes[i].description = fmt::format("twin{}", i / 2);
    if (!names) nodes[i].ports[1].lid = static_cast<Lid>(1000 + i / 2 * 8);
  }
  return Fabric(std::move(nodes));
}

void ExpectFindsEveryPort(const MapFileSet& file_set, const Map& map) {
  for (const EndPort& end : map.fabric.end_ports()) {
    if (end.role == EndPort::Role::kSwitch) continue;
    const PortObservation found = file_set.FindPort(end.guid).value();
    EXPECT_EQ(found.state, end.present ? map.fabric.Find(end.id)->state : PortState::kDown);
    if (end.present && IsUnicast(end.lid)) {
      EXPECT_EQ(found.lid, end.lid);
    }
  }
  EXPECT_FALSE(file_set.FindPort(Guid{1}));
}

TEST(MapCompilerTest, AChainOfPatchesGivesWhatAFreshCompilationDoes) {
  std::map<std::string, int> rewrites;
  int epochs = 0;
  for (std::uint64_t seed = 1; seed <= 6; ++seed) {
    std::mt19937_64 random(seed);
    Map map = FirstMap(RandomFabric(seed, seed == 6 ? 24 : 7));
    if (seed % 3 != 0) map = NextMap(map, WithConflicts(map.fabric, seed % 3 == 1));
    Fabric whole = map.fabric;
    const Machine follower, latecomer, fresh;
    MapImagePtr image;
    for (int step = 0; step < 24; ++step, ++epochs) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      const MapImagePtr last = std::exchange(image, CompileMap(image.get(), map).value());
      if (last) {
        const MapImagePtr resumed = LoadMapImage(*follower.store->active()).value();
        ASSERT_EQ(resumed->digest(), last->digest());
        const MapImagePtr next = CompileMap(resumed.get(), map).value();
        ASSERT_EQ(next->patch(), image->patch());
        ASSERT_EQ(CompileMap(next.get(), map).value()->digest(), image->digest());
      }
      const std::set<std::filesystem::path> before = FilesIn(follower.run_dir);
      ASSERT_OK(follower.Take(image, map));
      for (const char* kind : {"hosts", "tables", "base"}) {
        rewrites[kind] += !before.contains(FileOf(follower.run_dir, kind));
      }
      const std::shared_ptr<const MapFileSet> file_set = follower.store->active();
      ASSERT_TRUE(file_set->ReadMap().value() == map);
      ExpectFindsEveryPort(*file_set, map);
      ASSERT_EQ(file_set->FullPatch().value(), image->FullPatch());
      ASSERT_OK(latecomer.store->Stage(nullptr, image->FullPatch(), image->digest()));
      ASSERT_OK(fresh.Take(CompileMap(nullptr, map).value(), map));
      ASSERT_EQ(Answers(follower, map), Answers(fresh, map));

      const bool faults = step < 10 || random() % 3 == 0;
      map = faults ? RandomFaults(map, whole, random) : RandomNextMap(map, random);
      if (!faults) whole = Present(map.fabric);
    }
  }
  for (const auto& [kind, count] : rewrites) {
    EXPECT_GT(count, 6) << kind << " must sometimes get a new base";
    EXPECT_LT(count, epochs * 3 / 4) << kind << " must often be kept";
  }
}

TEST(MapCompilerTest, EachEpochOfARebootIsATinyPatchEvenWhileASwitchIsDown) {
  const Fabric all = Generate("ft3-1024").value();
  std::vector<std::shared_ptr<const HostReport>> reports;
  for (const Host& host : HostsOf(all)) reports.push_back(ReportOf(host, 1));
  Map map = FirstMap(WithReports(all, reports).value());
  MapImagePtr image = CompileMap(nullptr, map).value();
  const auto patch_bytes = [&](Map next) {
    map = std::move(next);
    image = CompileMap(image.get(), map).value();
    return image->patch().size();
  };
  const Fabric whole = WithoutNodes(all, all.switches().last(1));
  Map repaired = NextMap(map, whole);
  repaired.routing = Repair(map, repaired);
  EXPECT_LT(patch_bytes(repaired), image->FullPatch().size() / 8);

  const std::vector<Host> hosts = HostsOf(whole);
  for (const Host& host : std::span(hosts).first(10)) {
    const PortId port = host.ports[0]->id;
    std::vector<Node> nodes(whole.nodes().begin(), whole.nodes().end());
    for (const PortId end : {port, *whole.Find(port)->peer}) {
      nodes[whole.Find(end.node) - whole.nodes().data()].port(end.port).state = PortState::kInit;
    }
    EXPECT_LE(patch_bytes(NextMap(map, WithoutNodes(whole, {&port.node, 1}))), 200);
    EXPECT_LE(patch_bytes(NextMap(map, Fabric(nodes))), 200);
    EXPECT_LE(patch_bytes(NextMap(map, whole)), 200);
    const std::array rebooted = {ReportOf(host, Raw(port.node) * 0x9e3779b97f4a7c15)};
    EXPECT_LE(patch_bytes(NextMap(map, WithReports(whole, rebooted).value())), 200);
  }
}

TEST(MapCompilerTest, AMapThatCouldNotBeReadBackIsRefused) {
  Map map = FirstMap(FatTree2(4));
  const MapImagePtr first = CompileMap(nullptr, map).value();
  map.routing.routes.columns.pop_back();
  EXPECT_FALSE(CompileMap(nullptr, map).ok());
  EXPECT_FALSE(CompileMap(first.get(), map).ok());
}

TEST(MapCompilerTest, AnEmptyMapCanBeCompiled) {
  const Machine machine;
  const MapImagePtr first = CompileMap(nullptr, {}).value();
  ASSERT_OK(machine.Take(first, {}));
  ASSERT_OK(machine.Take(CompileMap(first.get(), {}).value(), {}));
  EXPECT_TRUE(machine.store->active()->ReadMap().value() == Map{});
  EXPECT_TRUE(machine.Snapshot());
}

}  // namespace
}  // namespace mapperd::test
