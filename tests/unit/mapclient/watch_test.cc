#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/base/files.h"
#include "tests/unit/mapclient/published.h"

namespace mapperd::test {
namespace {

using Watch = std::shared_ptr<mapc_watch>;
constexpr int kPatienceMs = 60'000;

bool Readable(const Watch& watch, int timeout_ms = 0) {
  pollfd ready{.fd = mapc_watch_fd(watch.get()), .events = POLLIN};
  return poll(&ready, 1, timeout_ms) == 1 && ready.revents == POLLIN;
}

// The new epoch, or 0 if there is none.
std::uint64_t Next(const Watch& watch, int timeout_ms = 0) {
  mapc_snapshot* snapshot = nullptr;
  const mapc_status status = mapc_watch_next(watch.get(), timeout_ms, &snapshot);
  if (status == MAPC_ERR_TIMEOUT) return 0;
  EXPECT_EQ(status, MAPC_OK);
  return InfoOf({snapshot, mapc_snapshot_close}).epoch;
}

class WatchTest : public Published {
 protected:
  Watch StartWatch(const Snapshot& seen = nullptr) const {
    mapc_watch* watch = nullptr;
    EXPECT_EQ(mapc_watch_open(run_dir_.c_str(), seen.get(), &watch), MAPC_OK);
    return {watch, mapc_watch_close};
  }
};

TEST_F(WatchTest, IsReadableFromANewEpochUntilItIsTaken) {
  const Watch watch = StartWatch(Publish(map_));
  ASSERT_OK(writer_->Confirm(Time{}, true));
  EXPECT_FALSE(Readable(watch));
  EXPECT_EQ(Next(watch, 2), 0);
  PublishNext();
  PublishNext();
  EXPECT_TRUE(Readable(watch));
  EXPECT_TRUE(Readable(watch));
  EXPECT_EQ(Next(watch), 3);
  EXPECT_FALSE(Readable(watch));
  EXPECT_EQ(Next(watch), 0);
}

TEST_F(WatchTest, MissesNothingFromBeforeItsStart) {
  const Snapshot first = Publish(map_);
  PublishNext();
  for (const Watch& watch : {StartWatch(first), StartWatch()}) {
    EXPECT_TRUE(Readable(watch, kPatienceMs));
    EXPECT_EQ(Next(watch), 2);
  }
}

TEST_F(WatchTest, WaitsForADaemonAndOutlivesItsFolder) {
  const Watch watch = StartWatch();
  EXPECT_EQ(Next(watch), 0);
  Publish(map_);
  ASSERT_TRUE(Readable(watch, kPatienceMs));
  EXPECT_EQ(Next(watch), 1);

  std::filesystem::remove_all(run_dir_);
  PublishNext();
  EXPECT_TRUE(Readable(watch));
  EXPECT_EQ(Next(watch), 2);
}

TEST_F(WatchTest, GoesOnAfterTheDaemonIsKilled) {
  int started[2];
  ASSERT_EQ(pipe(started), 0);
  const Descriptor reading(started[0]);
  const pid_t daemon = fork();
  ASSERT_GE(daemon, 0);
  if (daemon == 0) {
    if (writer_->Publish(map_).ok() && write(started[1], "+", 1) == 1) sleep(kPatienceMs / 1000);
    _exit(1);
  }
  close(started[1]);
  char byte = 0;
  EXPECT_EQ(read(reading.get(), &byte, 1), 1);
  const Watch watch = StartWatch(Open());
  kill(daemon, SIGKILL);
  waitpid(daemon, nullptr, 0);
  EXPECT_EQ(Next(watch), 0);

  RestartWriter();
  Publish(map_);
  EXPECT_TRUE(Readable(watch));
  EXPECT_EQ(Next(watch), 0);  // The same epoch is not delivered again.
  EXPECT_FALSE(Readable(watch));
  PublishNext();
  EXPECT_TRUE(Readable(watch));
  EXPECT_EQ(Next(watch), 2);
}

TEST_F(WatchTest, GoesOnAfterADamagedMap) {
  const Watch watch = StartWatch(Publish(map_));
  ASSERT_OK(ReplaceFile(run_dir_ / "map.root", "cut"));
  mapc_snapshot* snapshot = nullptr;
  EXPECT_EQ(mapc_watch_next(watch.get(), 0, &snapshot), MAPC_ERR_DAMAGED);
  PublishNext();
  EXPECT_TRUE(Readable(watch));
  EXPECT_EQ(Next(watch), 2);
}

TEST_F(WatchTest, WakesHundredsOfRanksWithNoThread) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const auto threads_before = threads();
  const Snapshot seen = Publish(map_);
  std::vector<Watch> watches(300);
  for (Watch& watch : watches) watch = StartWatch(seen);
  PublishNext();
  for (const Watch& watch : watches) {
    ASSERT_TRUE(Readable(watch));
    ASSERT_EQ(Next(watch), 2);
  }
  EXPECT_LE(threads(), threads_before);
}

TEST_F(WatchTest, NeverMissesTheLastOfARapidSeries) {
  const Watch watch = StartWatch(Publish(map_));
  const std::jthread daemon([&] {
    while (map_.epoch < Epoch{50}) PublishNext();
  });
  for (std::uint64_t last = 1; last < 50;) {
    const std::uint64_t epoch = Next(watch, kPatienceMs);
    ASSERT_GT(epoch, std::exchange(last, epoch));
  }
}

}  // namespace
}  // namespace mapperd::test
