// The released map file set, in `run_dir` and as the saved copy in `state_dir`.
#include <gmock/gmock.h>

#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "mapclient.h"
#include "tests/released/released.h"
#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

using ::testing::ElementsAre;

std::uint64_t PortOfHost(std::uint64_t number) { return 0x0200000200000001 + (number << 8); }

// Reads the map file set through the C API, as a job does.
void ExpectJobsSeeEpoch36(const std::filesystem::path& run_dir, bool installed) {
  mapc_snapshot* snapshot = nullptr;
  ASSERT_EQ(mapc_snapshot_open(run_dir.c_str(), &snapshot), MAPC_OK);
  const std::shared_ptr<mapc_snapshot> closer(snapshot, mapc_snapshot_close);
  mapc_info info{};
  ASSERT_EQ(mapc_snapshot_info(snapshot, &info, sizeof info), MAPC_OK);
  EXPECT_STREQ(info.cluster, "test-only");
  EXPECT_EQ(info.epoch, 36);
  EXPECT_EQ(info.changed_at_ms, 1798888416814);
  EXPECT_EQ(info.confirmed_at_ms, 1798888431000);
  EXPECT_EQ(info.installed, installed);
  EXPECT_EQ(info.subnet_prefix, 0xfe80000000000000);

  std::vector<std::string> hosts;
  for (std::uint32_t index = 0; index < info.hosts; ++index) {
    mapc_host host{};
    mapc_port port{};
    ASSERT_EQ(mapc_snapshot_host(snapshot, index, &host, sizeof host), MAPC_OK);
    ASSERT_EQ(mapc_snapshot_port(snapshot, index, 0, &port, sizeof port), MAPC_OK);
    hosts.push_back(std::string(host.name) + " " + std::to_string(port.lid) + " " + port.leaf_name);
    EXPECT_EQ(host.state, index == 4 ? MAPC_HOST_DRAINED : MAPC_HOST_UP) << host.name;
    EXPECT_EQ(host.incarnation, index < 2 ? 3889300717790553742 : 0) << host.name;
  }
  EXPECT_THAT(hosts, ElementsAre("agent1 7 leaf001", "head1 14 leaf004", "node0002 8 leaf001",
                                 "node0003 9 leaf002", "node0004 10 leaf002", "node0005 11 leaf003",
                                 "node0006 12 leaf003", "node0007 13 leaf004"));
  std::uint32_t found = MAPC_NONE;
  EXPECT_EQ(mapc_snapshot_self(snapshot, &found), MAPC_OK);
  EXPECT_EQ(found, 0);
  EXPECT_EQ(mapc_snapshot_find_name(snapshot, "test-only/node0004", &found), MAPC_OK);
  EXPECT_EQ(found, 4);
  EXPECT_EQ(mapc_snapshot_find_lid(snapshot, 14, &found, nullptr), MAPC_OK);
  EXPECT_EQ(found, 1);
  mapc_address address{};
  ASSERT_EQ(mapc_snapshot_address(snapshot, 0, 0, &address, sizeof address), MAPC_OK);
  EXPECT_STREQ(address.interface, "eth0");
  EXPECT_STREQ(address.text, "192.0.2.1");

  std::vector<std::string> hop_counts(8);
  for (std::uint64_t from = 1; from <= 8; ++from) {
    for (std::uint64_t to = 1; to <= 8; ++to) {
      std::uint32_t hops = 0;
      EXPECT_EQ(mapc_snapshot_hops(snapshot, PortOfHost(from), PortOfHost(to), &hops), MAPC_OK);
      hop_counts[from - 1] += std::to_string(hops);
    }
  }
  EXPECT_THAT(hop_counts, ElementsAre("02664444", "20664444", "66024444", "66204444", "44440244",
                                      "44442044", "44444402", "44444420"));
  mapc_path path{};
  ASSERT_EQ(mapc_snapshot_path(snapshot, PortOfHost(1), PortOfHost(3), 0, 0, &path, sizeof path),
            MAPC_OK);
  EXPECT_EQ(std::tuple(path.slid, path.dlid, path.pkey, path.mtu, path.megabits_per_second),
            std::tuple(7, 9, 0xffff, 2048, 200000));
  EXPECT_EQ(path.exact, installed);
  EXPECT_EQ(path.packet_life, installed ? 18 : 0);
}

TEST(ReleasedMapFileTest, IsReadByJobsAndByARestartedDaemon) {
  const ScratchDir run;
  std::filesystem::copy(ReleasedPath("run"), run.path());
  ExpectJobsSeeEpoch36(run.path(), /*installed=*/true);
  const auto files = MapFileStore::Open(run.path(), "");
  ASSERT_TRUE(files->active());
  ExpectReleasedMap(files->active()->ReadMap().value(), 36);
}

TEST(ReleasedMapFileTest, TheSavedCopyIsServedAfterAReboot) {
  const ScratchDir run;
  const ScratchDir state;
  copy(ReleasedPath("state"), state.path(), std::filesystem::copy_options::recursive);
  const auto files = MapFileStore::Open(run.path(), state.path());
  ASSERT_TRUE(files->active());
  ExpectReleasedMap(files->active()->ReadMap().value(), 36);
  ExpectJobsSeeEpoch36(run.path(), /*installed=*/false);
}

// The set's digest covers every byte of every file but the root.
TEST(ReleasedMapFileTest, TheSameMapsGiveTheSameFilesToday) {
  const ScratchDir run;
  const ScratchDir state;
  std::filesystem::copy(ReleasedPath("run"), run.path());
  std::filesystem::copy(ReleasedPath("store"), state.path());
  const std::unique_ptr<Store> store = OpenSqliteStore(state.path()).value();
  auto image = CompileMap(nullptr, store->MapAt(Epoch{1}).value()).value();
  for (std::uint64_t epoch = 2; epoch <= 36; ++epoch) {
    image = CompileMap(image.get(), store->MapAt(Epoch{epoch}).value()).value();
  }
  EXPECT_EQ(image->digest(), MapFileStore::Open(run.path(), "")->active()->digest());
}

}  // namespace
}  // namespace mapperd::test
