// The state disk hangs, and a backup of the store is restored.

#include "mapperd/store/store.h"
#include "fmt/core.h"
#include "tests/fabric/site_test.h"

namespace mapperd::test {
namespace {

namespace fs = std::filesystem;
using std::chrono::steady_clock;

constexpr char kRouteMode[] = "mode = 'route'\nhold_down = '300ms'\n";

class HungDiskTest : public SiteTest {
 protected:
  void SetUp() override {
    Make(FatTree2(8));
    // LD_PRELOAD cannot name a path with a space, so the daemon finds this in its working folder.
    fs::create_symlink(Built("test-bin/libmapperd-disk.so"), sim().directory() / "disk.so");
    Command command = site().DaemonCommand(kRouteMode);
    command.environment["LD_PRELOAD"] += ":./disk.so";
    command.environment["MAPPERD_HUNG_DISK"] = flag();
    site().StartDaemon(std::move(command));
    site().StartOpenSm();
    first_ = site().Settle(whole());
  }

  fs::path flag() { return sim().directory() / "hung"; }
  void HangDisk() { Must(ReplaceFile(flag(), "")); }

  Routes RoutesInSwitches(const Fabric& fabric) {
    return RoutesFromTables(fabric, Must(sim().ReadTables(site().head())));
  }

  // Cuts the cable, and waits until the LFTs that are read back connect every port again.
  void CutAndAwaitRepair(PortId cable) {
    cut_.push_back(cable);
    const Fabric faulty = WithoutLinks(first_.fabric, cut_);
    const Routes before = RoutesInSwitches(faulty);
    ASSERT_FALSE(Verify(faulty, before).Safe());
    const std::uint64_t writes = Writes();
    const steady_clock::time_point start = steady_clock::now();
    const auto seconds = [&] { return std::chrono::duration<double>(steady_clock::now() - start); };
    Must(sim().Unlink(cable));
    ASSERT_TRUE(WaitWhileEpochsAdvance([&] { return Writes() > writes; }))
        << "no block is written, and the status is:\n"
        << site().Mapctl({"status"}).output;
    const double first_write = seconds().count();
    site().WaitFor("the repair", [&] { return Verify(faulty, RoutesInSwitches(faulty)).Safe(); });
    fmt::print(
        "with fsync hung: the first write after {:.3f} s, the repair read back after {:.3f} s\n",
        first_write, seconds().count());
    EXPECT_EQ(Compare(faulty, before, faulty, RoutesInSwitches(faulty)).excess, 0U);
  }

  Map first_;
  std::vector<PortId> cut_;
};

TEST_F(HungDiskTest, CutCablesAreRepairedAndCommittedOnceTheDiskReturns) {
  HangDisk();
  ASSERT_NO_FATAL_FAILURE(CutAndAwaitRepair(At("leaf002", 6)));
  WaitForProblem("the store has taken over a second");
  const Finished status = site().Mapctl({"status"});
  EXPECT_EQ(status.status, 1);
  EXPECT_THAT(status.output, HasSubstr("provisional routes"));
  EXPECT_EQ(site().Status()->epoch, first_.epoch);
  EXPECT_THAT(site().Mapctl({"freeze"}).errors, HasSubstr("behind the fabric"));
  ASSERT_NO_FATAL_FAILURE(CutAndAwaitRepair(At("leaf005", 7)));

  const std::uint64_t writes = Writes();
  fs::remove(flag());
  const Map map = site().Settle(WithoutLinks(whole(), cut_));
  ExpectSafeAndInSwitches(map);
  EXPECT_EQ(Writes(), writes);
  Mapctl({"status", "--wait"});
  EXPECT_THAT(Mapctl({"history"}), HasSubstr("provisional routes adopted"));

  site().StartDaemon();
  EXPECT_EQ(site().Settle(WithoutLinks(whole(), cut_)).routing, map.routing);
  EXPECT_EQ(Writes(), writes);
}

TEST_F(HungDiskTest, AnAdminIsToldThatADrainMayStillTakeEffect) {
  HangDisk();
  const std::uint64_t writes = Writes();
  const Finished drain = site().Mapctl({"drain", "link", "leaf002:6"});
  EXPECT_EQ(drain.status, 1);
  EXPECT_THAT(drain.errors, HasSubstr("may still take effect"));
  EXPECT_EQ(Writes(), writes);

  fs::remove(flag());
  ExpectSafeAndInSwitches(site().WaitForMap(
      "the drain", [](const Map& map) { return !map.policy.drained_links.empty(); }));
  EXPECT_GT(Writes(), writes);
}

TEST_F(HungDiskTest, TheDaemonStopsAllTheSame) {
  HangDisk();
  ASSERT_NO_FATAL_FAILURE(CutAndAwaitRepair(At("leaf002", 6)));
  EXPECT_EQ(site().daemon().Stop(), 1);
  EXPECT_THAT(site().DaemonLog(), HasSubstr("has not stopped"));

  site().StartDaemon();
  ExpectSafeAndInSwitches(site().Settle(WithoutLinks(whole(), cut_)));
}

using RestoreTest = SiteTest;

TEST_F(RestoreTest, ABackupKeepsItsHistoryAfterAThousandLaterEpochs) {
  const Map first = Make(FatTree2(4)).BringUp();
  Mapctl({"drain", "switch", "spine001", "--wait"});
  const Map drained = site().ActiveMap();
  ASSERT_NE(drained.routing.routes, first.routing.routes);
  Mapctl({"undrain", "switch", "spine001", "--wait"});
  const std::vector<EpochRecord> history = site().History();
  ASSERT_EQ(site().daemon().Stop(), 0);
  const ScratchDir backup;
  const auto copy_store = [](const fs::path& from, const fs::path& to) {
    for (const fs::directory_entry& file : fs::directory_iterator(from)) {
      if (file.path().filename().string().starts_with(kStoreFile)) fs::copy(file.path(), to);
    }
  };
  copy_store(site().state_dir(), backup.path());

  site().StartDaemon();
  site().Settle(whole());
  for (int i = 0; i < 1000; ++i) {
    const ApiClient admin = Must(ApiClient::Connect(site().run_dir(), ApiClient::Role::kAdmin,
                                                    std::chrono::system_clock::now() + kDeadline));
    Must(admin.Apply({.kind = i % 2 == 0 ? AdminChange::Kind::kFreeze : AdminChange::Kind::kThaw}));
  }
  Mapctl({"status", "--wait"});
  const Epoch reached = site().Status()->epoch;
  ASSERT_GE(Raw(reached), Raw(history[0].epoch) + 1000);
  ASSERT_EQ(site().daemon().Stop(), 0);

  fs::remove_all(site().state_dir());
  fs::create_directory(site().state_dir());
  copy_store(backup.path(), site().state_dir());
  site().StartDaemon();
  site().WaitForMap("a later epoch", [&](const Map& map) { return map.epoch > reached; });
  const std::vector<EpochRecord> kept = site().History();
  for (const EpochRecord& record : history) {
    ASSERT_EQ(std::ranges::count(kept, record), 1) << "the backup's epoch " << Raw(record.epoch);
  }
  Mapctl({"rollback", std::to_string(Raw(drained.epoch)), "--wait"});
  const Map back = site().ActiveMap();
  EXPECT_EQ(back.routing.routes, drained.routing.routes);
  ExpectSafeAndInSwitches(back);
}

}  // namespace
}  // namespace mapperd::test
