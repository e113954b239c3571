// The map files themselves: which files the writer rewrites, and how a reader handles unusual or
// damaged files.
#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "common/base/files.h"
#include "common/mapfile/image_builder.h"
#include "common/mapfile/reader/mapped_file.h"
#include "core/fabric/pruning.h"
#include "fmt/core.h"
#include "tests/unit/mapclient/published.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using layout::kRootFile;

constexpr char kHostsPrefix[] = "map.hosts.";
constexpr char kTablesPrefix[] = "map.tables.";
constexpr char kOverlayPrefix[] = "map.overlay.";
constexpr char kStatesPrefix[] = "map.states.";

class MapFileTest : public Published {
 protected:
  std::filesystem::path PathOf(std::string_view prefix) const {
    for (const auto& file : std::filesystem::directory_iterator(run_dir_)) {
      if (file.path().filename().string().starts_with(prefix)) return file;
    }
    return {};
  }
  // Makes a hard link. Its link count drops when the original file is replaced.
  std::filesystem::path Pin(std::string_view prefix) const {
    create_hard_link(PathOf(prefix), scratch_ / prefix);
    return scratch_ / prefix;
  }
  std::ptrdiff_t CountFiles() const {
    return std::distance(std::filesystem::directory_iterator(run_dir_), {});
  }

  mapc_status ReadDetails(const mapc_snapshot* map, std::uint32_t index, const mapc_host& host,
                          const mapc_port& port, std::string& answers) const {
    const std::uint64_t first = Raw(map_.fabric.Find(FirstAdapter(map_.fabric))->ports[1].guid);
    mapc_path path{};
    mapc_place place{};
    mapc_address address{.text = ""};
    std::uint32_t distance = 0, rail = 0, by_address = 0;
    for (const mapc_status status :
         {mapc_snapshot_path(map, first, port.guid, 0, 0, &path, sizeof(path)),
          mapc_snapshot_places(map, &host.name, 1, &place, sizeof(place)),
          mapc_snapshot_distance(map, 0, index, &distance),
          mapc_snapshot_rail_peer(map, first, index, &rail),
          host.has_agent ? mapc_snapshot_address(map, index, 0, &address, sizeof(address))
                         : MAPC_OK,
          host.has_agent ? mapc_snapshot_find_name(map, address.text, &by_address) : MAPC_OK}) {
      if (status != MAPC_OK) return status;
    }
    answers += fmt::format("\n{} {} {} {} {} {} {}", path.pkey, path.rate, place.order, distance,
                           rail, by_address, host.incarnation);
    return MAPC_OK;
  }

  // The first host has an agent, so the files have every section.
  static Map Detailed(Map map) {
    const Host host = HostsOf(map.fabric)[0];
    const Guid port = host.ports[0]->guid;
    const HostReport report{.name = host.name,
                            .incarnation = 7,
                            .ports = {{.guid = port, .keys = {PKey{0xffff}}}},
                            .interfaces = {{"ib0", port, {"10.1.0.1/16"}}}};
    map.fabric =
        WithReports(map.fabric, std::array{std::make_shared<const HostReport>(report)}).value();
    return map;
  }

  // Asks about every host. Stops at the first error.
  mapc_status ReadAll(std::string& answers) const {
    Snapshot snapshot;
    mapc_status status = TryOpen(snapshot);
    const auto ok = [&](mapc_status next) { return (status = next) == MAPC_OK; };
    if (status != MAPC_OK) return status;
    const mapc_snapshot* map = snapshot.get();
    mapc_info info;
    if (!ok(mapc_snapshot_info(map, &info, sizeof(info)))) return status;
    answers = fmt::format("{} {} {}", info.cluster, info.epoch, info.confirmed_at_ms);
    std::string details;
    for (std::uint32_t index = 0; index < info.hosts && status == MAPC_OK; ++index) {
      mapc_host host;
      mapc_port port;
      std::uint32_t by_name = 0, by_guid = 0, by_lid = 0, hops = 0;
      if (ok(mapc_snapshot_host(map, index, &host, sizeof(host))) &&
          ok(mapc_snapshot_port(map, index, 0, &port, sizeof(port))) &&
          ok(mapc_snapshot_find_name(map, host.name, &by_name)) &&
          ok(mapc_snapshot_find_guid(map, port.guid, &by_guid, nullptr)) &&
          ok(mapc_snapshot_find_lid(map, port.lid, &by_lid, nullptr)) &&
          ok(mapc_snapshot_hops(map, Raw(map_.fabric.switches()[0]), port.guid, &hops))) {
        answers += fmt::format("\n{} {} {} {} {} {} {} {}", host.name, port.device, port.leaf_name,
                               port.mtu, by_name, by_guid, by_lid, hops);
        status = ReadDetails(map, index, host, port, details);
      }
    }
    answers += details;
    return status;
  }
};

TEST_F(MapFileTest, SmallChangesRewriteNeitherHostsNorTablesEvenAfterARestart) {
  const Fabric whole = map_.fabric;
  const Guid host = FirstAdapter(whole);
  Publish(map_);
  const auto hosts = Pin(kHostsPrefix), tables = Pin(kTablesPrefix);
  Publish(NextMap(map_, WithoutNodes(whole, {&host, 1})));
  RestartWriter();
  EXPECT_EQ(writer_->epoch(), Epoch{2});
  Publish(NextMap(map_, whole));
  map_.routing.routes = Apply(map_.routing.routes, {{{.column = 1, .row = 1}}});
  PublishNext();
  EXPECT_EQ(hard_link_count(hosts) + hard_link_count(tables), 4);

  Publish(FirstMap(FatTree2(6)));
  EXPECT_EQ(hard_link_count(hosts) + hard_link_count(tables), 2);
}

TEST_F(MapFileTest, ConfirmRewritesOnlyTheRoot) {
  EXPECT_TRUE(absl::IsFailedPrecondition(writer_->Confirm(Time{}, true)));
  const Snapshot before = Publish(map_);
  const auto hosts = Pin(kHostsPrefix), tables = Pin(kTablesPrefix);
  ASSERT_OK(writer_->Confirm(map_.changed_at + 5s, true));
  const auto facts = [](const Snapshot& snapshot) {
    const mapc_info info = InfoOf(snapshot);
    return std::tuple(info.changed_at_ms, info.confirmed_at_ms, info.installed);
  };
  EXPECT_EQ(facts(before), std::tuple(1'700'000'000'000, 1'700'000'000'000, 0));
  EXPECT_EQ(facts(Open()), std::tuple(1'700'000'000'000, 1'700'000'005'000, 1));
  RestartWriter();
  EXPECT_EQ(facts(Publish(map_)), std::tuple(1'700'000'000'000, 1'700'000'005'000, 1));
  EXPECT_EQ(hard_link_count(hosts) + hard_link_count(tables), 4);
  EXPECT_EQ(facts(PublishNext()), std::tuple(1'700'000'001'000, 1'700'000'001'000, 0));
  ASSERT_OK(writer_->Publish(map_, map_.changed_at + 1s, true));
  EXPECT_EQ(facts(Open()), std::tuple(1'700'000'001'000, 1'700'000'002'000, 1));
}

TEST_F(MapFileTest, EveryoneMayReadAndOnlyTheDaemonWrite) {
  const mode_t mask = umask(077);
  Publish(map_);
  umask(mask);
  EXPECT_EQ(status(run_dir_).permissions(), std::filesystem::perms{0755});
  for (const auto& file : std::filesystem::directory_iterator(run_dir_)) {
    EXPECT_EQ(file.status().permissions(), std::filesystem::perms{0644}) << file;
  }
}

TEST_F(MapFileTest, OldFilesGoWithoutBreakingReaders) {
  const Snapshot held = Publish(map_);
  const std::array maps = {map_, FirstMap(FatTree2(6))};
  std::ofstream(run_dir_ / "map.draft") << "a killed writer's draft";
  std::ofstream(run_dir_ / "map.saved") << "somebody else's";
  {
    const std::jthread reader([&](const std::stop_token& stop) {
      for (std::uint64_t last = 0; !stop.stop_requested();) {
        const mapc_info info = InfoOf(Open());
        ASSERT_GE(info.epoch, std::exchange(last, info.epoch));
        ASSERT_EQ(info.hosts, info.epoch % 2 ? 8 : 18);
      }
    });
    for (std::uint64_t epoch = 2; epoch <= 50; ++epoch) {
      Map map = maps[1 - epoch % 2];
      map.epoch = Epoch{epoch};
      ASSERT_OK(writer_->Publish(map));
    }
  }
  EXPECT_EQ(CountFiles(), 10);
  std::uint32_t hops = 0;
  const auto ends = map_.fabric.end_ports();
  ASSERT_EQ(mapc_snapshot_hops(held.get(), Raw(ends[0].guid), Raw(ends.back().guid), &hops),
            MAPC_OK);
  EXPECT_EQ(hops, 3);
}

TEST_F(MapFileTest, DamageIsAnErrorOrHarmlessAndIsRepaired) {
  Publish(Detailed(FirstMap(FatTree3(6))));
  std::string want, got;
  ASSERT_EQ(ReadAll(want), MAPC_OK);
  std::mt19937_64 random(6);
  for (const char* prefix :
       {kRootFile, kHostsPrefix, kTablesPrefix, kOverlayPrefix, kStatesPrefix}) {
    const std::filesystem::path path = PathOf(prefix);
    const std::string whole = ReadFile(path, 1 << 20).value();
    for (int trial = 0; trial < 150; ++trial) {
      SCOPED_TRACE(testing::Message() << "seed 6, " << prefix << ", trial " << trial);
      std::string bytes = whole;
      if (trial % 3 == 0) bytes.resize(trial == 0 ? 0 : random() % bytes.size());
      if (trial % 3 == 1) bytes[random() % bytes.size()] ^= 1 << random() % 8;
      if (trial % 3 == 2) bytes[bytes.size() - 1 - random() % 24] ^= 1 << random() % 8;
      std::filesystem::remove(path);
      std::ofstream(path) << bytes;
      const mapc_status status = ReadAll(got);
      ASSERT_TRUE(status == MAPC_ERR_DAMAGED || status == MAPC_ERR_VERSION ||
                  (status == MAPC_OK && got == want && trial % 3 != 0))
          << status;
    }
    std::ofstream(path) << "cut";
    Publish(map_);
    ASSERT_EQ(ReadAll(got), MAPC_OK);
    EXPECT_EQ(got, want);
  }
  std::filesystem::remove(PathOf(kTablesPrefix));
  EXPECT_EQ(ReadAll(got), MAPC_ERR_DAMAGED);
}

TEST_F(MapFileTest, NonsenseWithRightChecksumsDoesNotCrash) {
  Publish(Detailed(map_));
  std::mt19937_64 random(8);
  int refused = 0;
  for (const char* prefix :
       {kRootFile, kHostsPrefix, kTablesPrefix, kOverlayPrefix, kStatesPrefix}) {
    const std::filesystem::path path = PathOf(prefix);
    const std::string whole = ReadFile(path, layout::kBlockBytes).value();
    const std::size_t data_bytes = whole.size() - sizeof(std::uint64_t) - sizeof(layout::Trailer);
    for (int trial = 0; trial <= 500; ++trial) {
      std::string bytes = whole, answers;
      if (trial < 500) bytes[random() % data_bytes] = static_cast<char>(random());
      const std::uint64_t checksum = layout::Checksum({bytes.data(), data_bytes});
      std::memcpy(&bytes[data_bytes], &checksum, sizeof(checksum));
      std::filesystem::remove(path);
      std::ofstream(path) << bytes;
      const mapc_status status = ReadAll(answers);
      refused += status != MAPC_OK;
      ASSERT_TRUE(trial < 500 || status == MAPC_OK) << "seed 8: the unchanged file must pass";
    }
  }
  EXPECT_GT(refused, 100);
}

TEST_F(MapFileTest, ALaterReleasesFileOpensUnlessItsMajorVersionIsNewer) {
  Publish(map_);
  struct GrownRoot {
    layout::Root root;
    std::uint64_t added = 1;
  };
  layout::ImageBuilder builder;
  const std::vector<GrownRoot> roots = {{{.epoch = 77, .cluster = builder.AddText("later")}}};
  builder.Add({.kind = layout::Kind{500}, .stride = 1}, {"a new kind"});
  builder.Add(layout::Kind::kRoot, roots);
  layout::MappedFile root;
  ASSERT_EQ(root.Open((run_dir_ / kRootFile).c_str()), layout::Opened::kOk);
  builder.Add({.kind = layout::Kind::kFiles, .stride = sizeof(layout::File)},
              {root.Bytes(layout::Kind::kFiles).value()});
  builder.Add({.kind = layout::Kind::kRoot, .version = 2, .stride = 1}, {"a new version"});
  std::string bytes = std::move(builder).Finish();
  ASSERT_OK(ReplaceFile(run_dir_ / kRootFile, bytes));
  std::string answers;
  ASSERT_EQ(ReadAll(answers), MAPC_OK);
  EXPECT_TRUE(answers.starts_with("later 77 0\nnode0001 HCA-1 leaf001 4096 0 0 0 1\n")) << answers;

  ++bytes[offsetof(layout::Header, major_version)];
  ASSERT_OK(ReplaceFile(run_dir_ / kRootFile, bytes));
  EXPECT_EQ(ReadAll(answers), MAPC_ERR_VERSION);
}

}  // namespace
}  // namespace mapperd::test
