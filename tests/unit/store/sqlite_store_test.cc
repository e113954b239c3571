// The SQLite store under damage, kills, and a full or hung disk.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sqlite3.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <future>
#include <map>

#include "common/base/files.h"
#include "common/codec/codec.h"
#include "mapperd/store/database.h"
#include "mapperd/store/store.h"
#include "tests/unit/store/contract.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

using ::testing::HasSubstr;
using Files = std::map<std::string, std::string>;

const std::string kDb = kStoreFile;
const std::string kLog = kDb + "-wal";

// Leaves out empty files, since SQLite may create an empty log even in a store that it refuses.
Files ReadFolder(const std::filesystem::path& folder) {
  Files files;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.file_size() > 0) files[file.path().filename()] = ReadFile(file, 1 << 30).value();
  }
  return files;
}

class SqliteStoreTest : public testing::Test {
 protected:
  std::unique_ptr<Store> Open(StoreOptions options = {}) {
    return OpenSqliteStore(scratch_.path(), options).value();
  }
  absl::Status Commit(Store& store, std::size_t index) const {
    return store.Commit(index == 0 ? Map{} : maps_[index - 1], maps_[index],
                        RecordOf(maps_[index]));
  }

  // Commits six epochs. Returns the files as a kill would leave them, with three still in the log.
  Files Populate() {
    const auto store = Open();
    for (std::size_t index = 0; index < 6; ++index) {
      EXPECT_TRUE(Commit(*store, index).ok());
      EXPECT_TRUE(index != 2 || store->Compact(maps_[index]).ok());
    }
    return ReadFolder(scratch_.path());
  }

  // Opens a store made of `files`. If the store is refused, the files must be unchanged.
  absl::Status TryOpen(Files files) const {
    const ScratchDir folder;
    for (const auto& [name, bytes] : files) std::ofstream(folder / name) << bytes;
    const auto store = OpenSqliteStore(folder.path());
    if (store.ok()) {
      EXPECT_TRUE((*store)->Latest().value() == maps_[5]);
      EXPECT_TRUE((*store)->MapAt(Epoch{2}).value() == maps_[1]);
      EXPECT_EQ((*store)->History(99).value().size(), 6);
      return absl::OkStatus();
    }
    EXPECT_THAT(store.status().ToString(), HasSubstr(folder / kDb));
    std::erase_if(files, [](const auto& file) { return file.second.empty(); });
    EXPECT_TRUE(ReadFolder(folder.path()) == files) << store.status();
    return store.status();
  }

  const std::vector<Map> maps_ = RandomHistory(2, 60);
  ScratchDir scratch_;
};

TEST_F(SqliteStoreTest, DamageIsNamedAndLeftAsItIs) {
  const Files killed = Populate();
  const Files closed = ReadFolder(scratch_.path());
  ASSERT_OK(TryOpen(killed));
  ASSERT_OK(TryOpen(closed));
  const auto flip = [&](std::string& file, std::size_t index) {
    file[file.rfind(EncodeDelta(maps_[index - 1], maps_[index]).substr(0, 48)) + 40] ^= 1;
  };
  const struct {
    const char* what;
    const Files& files;
    std::function<void(Files&)> damage;
  } kCases[] = {
      {"garbage", closed, [](Files& f) { f[kDb].assign(9000, 'x'); }},
      {"garbage beside its log", killed, [](Files& f) { f[kDb].assign(9000, 'x'); }},
      {"cut short", closed, [](Files& f) { f[kDb].resize(f[kDb].size() / 2); }},
      {"cut to one page", closed, [](Files& f) { f[kDb].resize(4096); }},
      {"emptied", closed, [](Files& f) { f[kDb].clear(); }},
      {"emptied beside its log", killed, [](Files& f) { f[kDb].clear(); }},
      {"removed beside its log", killed, [](Files& f) { f.erase(kDb); }},
      {"its log removed", killed, [](Files& f) { f.erase(kLog); }},
      {"a flip in an old blob", closed, [&](Files& f) { flip(f[kDb], 1); }},
      {"a flip in the last blob", closed, [&](Files& f) { flip(f[kDb], 5); }},
      {"a flip in the log", killed, [&](Files& f) { flip(f[kLog], 5); }},
      {"another program's", closed,
       [](Files& f) { f[kDb] = Database::Image("CREATE TABLE t (x)").value(); }},
  };
  for (const auto& [what, original, damage] : kCases) {
    SCOPED_TRACE(what);
    Files files = original;
    damage(files);
    const absl::Status status = TryOpen(files);
    EXPECT_TRUE(absl::IsDataLoss(status)) << status;
    EXPECT_THAT(status.ToString(), HasSubstr("from a backup, or move"));
  }
}

TEST_F(SqliteStoreTest, ARandomFlipIsHarmlessOrRefused) {
  const Files killed = Populate();
  std::mt19937_64 random(4);
  int refused = 0;
  for (int trial = 0; trial < 90; ++trial) {
    SCOPED_TRACE(testing::Message() << "seed 4, trial " << trial);
    Files files = killed;
    std::string& file = files[trial % 3 == 0 ? kLog : kDb];
    file[random() % (trial % 3 == 1 ? 128 : file.size())] ^= 1 << random() % 8;
    refused += !TryOpen(files).ok();
  }
  EXPECT_GT(refused, 10);
}

TEST_F(SqliteStoreTest, ANewerStoreIsRefusedUntouched) {
  Populate();
  ASSERT_OK(Database::Open(scratch_ / kDb)->Run("PRAGMA user_version = 2"));
  Files files = ReadFolder(scratch_.path());
  ASSERT_TRUE(files.contains(kLog));
  EXPECT_THAT(TryOpen(files).ToString(), HasSubstr("schema version 2"));
}

TEST_F(SqliteStoreTest, LostRowsAreNotTakenForAJump) {
  {
    const auto store = Open();
    for (std::size_t index = 0; index < 4; ++index) ASSERT_OK(Commit(*store, index));
    ASSERT_OK(store->Commit(maps_[3], maps_[19], RecordOf(maps_[19])));
    ASSERT_OK(Commit(*store, 20));
  }
  for (const char* loss :
       {"DELETE FROM snapshots WHERE epoch = 20", "DELETE FROM records WHERE epoch = 20",
        "DELETE FROM records WHERE epoch = 4", "DELETE FROM deltas WHERE epoch = 4",
        "DELETE FROM records WHERE epoch = 2; DELETE FROM deltas WHERE epoch = 2"}) {
    const ScratchDir folder;
    std::filesystem::copy(scratch_.path(), folder.path());
    ASSERT_OK(Database::Open(folder / kDb)->Run(loss));
    EXPECT_THAT(OpenSqliteStore(folder.path()).status().ToString(),
                HasSubstr("some epochs are missing"))
        << loss;
  }
}

// While an object of this class exists, SQLite's writes to its files hang.
class HungDisk {
 public:
  HungDisk() {
    is_hung_ = true;
    was_reached_ = false;
    for (const char* call : {"pwrite", "pwrite64"}) {
      vfs_->xSetSystemCall(vfs_, call, reinterpret_cast<sqlite3_syscall_ptr>(&Write));
    }
  }
  ~HungDisk() { vfs_->xSetSystemCall(vfs_, nullptr, nullptr); }

  static bool was_reached() { return was_reached_; }
  static void Recover() {
    is_hung_ = false;
    is_hung_.notify_all();
  }

 private:
  static ssize_t Write(int fd, const void* bytes, std::size_t size, off_t offset) {
    was_reached_ = true;
    is_hung_.wait(true);
    return pwrite(fd, bytes, size, offset);
  }

  static inline std::atomic<bool> is_hung_;
  static inline std::atomic<bool> was_reached_;
  sqlite3_vfs* const vfs_ = sqlite3_vfs_find("unix");
};

TEST_F(SqliteStoreTest, ReadsGoOnWhileAWriteHangs) {
  const auto store = Open();
  for (std::size_t index = 0; index < 3; ++index) ASSERT_OK(Commit(*store, index));
  EpochRecord amended = RecordOf(maps_[0]);
  amended.cause = "amended";
  const std::pair<const char*, std::function<absl::Status()>> kWrites[] = {
      {"a checkpoint", [&] { return store->Compact(maps_[2]); }},
      {"an amendment", [&] { return store->Amend(amended); }},
      {"a commit", [&] { return Commit(*store, 3); }},
  };
  for (const auto& [what, write] : kWrites) {
    SCOPED_TRACE(what);
    const HungDisk disk;
    auto written = std::async(std::launch::async, write);
    EXPECT_TRUE(WaitUntil(HungDisk::was_reached));
    auto read = std::async(std::launch::async, [&] {
      EXPECT_EQ(store->ReadHead().value().epoch, Epoch{3});
      EXPECT_EQ(store->History(9).value().size(), 3);
      EXPECT_TRUE(store->MapAt(Epoch{2}).value() == maps_[1]);
      EXPECT_TRUE(store->Latest().value() == maps_[2]);
    });
    EXPECT_EQ(read.wait_for(kDeadline), std::future_status::ready);
    HungDisk::Recover();
    ASSERT_OK(written.get());
  }
  EXPECT_EQ(store->History(9).value().at(3), amended);
}

TEST_F(SqliteStoreTest, AnotherProcessIsLockedOut) {
  const auto store = Open();
  ASSERT_FALSE(OpenSqliteStore(scratch_.path()).ok());  // This must not release the lock.
  // The lock of an open file description conflicts with SQLite's, as another process's would.
  const Descriptor file(open((scratch_ / kDb).c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock{.l_type = F_RDLCK};
  ASSERT_EQ(fcntl(file.get(), F_OFD_GETLK, &lock), 0);
  EXPECT_EQ(lock.l_type, F_WRLCK);
  EXPECT_FALSE(exists(scratch_ / (kDb + "-shm")));
}

TEST_F(SqliteStoreTest, ASecondOpenerIsRefused) {
  Populate();
  const auto store = Open();
  EXPECT_THAT(OpenSqliteStore(scratch_.path()).status().ToString(), HasSubstr("another program"));
}

TEST_F(SqliteStoreTest, CompactionBoundsTheRows) {
  {
    const auto store = Open({.history = 5, .snapshot_every = 4});
    for (std::size_t index = 0; index < 40; ++index) {
      ASSERT_OK(Commit(*store, index));
      ASSERT_OK(store->Compact(maps_[index]));
    }
  }
  auto database = Database::Open(scratch_ / kDb);
  EXPECT_EQ(database->Number("SELECT count(*) FROM records").value(), 5);
  EXPECT_EQ(database->Number("SELECT count(*) FROM snapshots").value(), 2);  // 33 and 37.
  EXPECT_EQ(database->Number("SELECT count(*) FROM deltas").value(), 7);
}

TEST_F(SqliteStoreTest, AFailedWriteFailsOnlyItsCommit) {
  auto store = Open();
  ASSERT_OK(Commit(*store, 0));
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{file_size(scratch_ / kLog) + 100, usual.rlim_max};
  const auto handler = signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const absl::Status failed = Commit(*store, 1);
  setrlimit(RLIMIT_FSIZE, &usual);
  signal(SIGXFSZ, handler);

  EXPECT_TRUE(absl::IsUnavailable(failed)) << failed;
  EXPECT_TRUE(store->Latest().value() == maps_[0]);
  ASSERT_OK(Commit(*store, 1));
  store.reset();
  EXPECT_TRUE(Open()->Latest().value() == maps_[1]);
}

TEST_F(SqliteStoreTest, AFullDiskFailsOnlyTheCommit) {
  if (unshare(CLONE_NEWNS) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("tmpfs", scratch_.path().c_str(), "tmpfs", 0, "size=1m") != 0) {
    GTEST_SKIP() << "needs root, to mount a small file system in a namespace of its own";
  }
  const std::shared_ptr<void> unmount(nullptr,
                                      [&](void*) { umount2(scratch_.path().c_str(), MNT_DETACH); });
  ASSERT_OK(Commit(*Open(), 0));
  std::ofstream(scratch_ / "filler") << std::string(1 << 20, 'x');

  auto store = Open();
  const absl::Status full = Commit(*store, 1);
  EXPECT_TRUE(absl::IsResourceExhausted(full)) << full;
  EXPECT_TRUE(store->Latest().value() == maps_[0]);
  EXPECT_EQ(store->History(9).value().size(), 1);
  std::filesystem::remove(scratch_ / "filler");
  ASSERT_OK(Commit(*store, 1));
  store.reset();
  EXPECT_TRUE(Open()->Latest().value() == maps_[1]);
}

Opener InSqlite(const std::filesystem::path& folder) {
  return [folder](StoreOptions options) { return OpenSqliteStore(folder, options); };
}

INSTANTIATE_TEST_SUITE_P(Sqlite, StoreContract, testing::Values(&InSqlite));

class StoreInAChild : public StoreContract {};

TEST_P(StoreInAChild, OpensWithTheLastCommitAfterAKill) {
  constexpr int kSeed = 9;
  std::mt19937_64 random(kSeed);
  std::size_t epoch = 0;
  for (int round = 0; round < 30; ++round) {
    SCOPED_TRACE(testing::Message() << "seed " << kSeed << ", round " << round);
    store_.reset();
    if (round % 6 == 0) {  // So that some kills fall in the store's creation.
      std::filesystem::remove_all(scratch_.path());
      epoch = 0;
    }
    int acks[2];
    ASSERT_EQ(pipe(acks), 0);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      Reopen();
      while (store_ && epoch < maps_.size()) {
        if (!Commit(++epoch).ok() || write(acks[1], "+", 1) != 1) _exit(1);
        if (!store_->Amend(RecordOf(At(epoch))).ok() || !store_->Compact(At(epoch)).ok()) _exit(1);
      }
      _exit(store_ ? 0 : 1);
    }
    close(acks[1]);
    char ack = 0;
    for (auto left = random() % 4; left > 0; --left) epoch += read(acks[0], &ack, 1);
    usleep(random() % 3000);  // Chooses the moment; nothing is waited for.
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status) || WEXITSTATUS(status) == 0);
    while (read(acks[0], &ack, 1) == 1) ++epoch;
    close(acks[0]);

    ASSERT_NO_FATAL_FAILURE(Reopen());
    const Map latest = Latest();
    ASSERT_THAT(Raw(latest.epoch), testing::AnyOf(epoch, epoch + 1));  // One may be in flight.
    epoch = Raw(latest.epoch);
    ASSERT_TRUE(latest == At(epoch));
    ASSERT_EQ(store_->History(99).value().size(), std::min<std::size_t>(epoch, 10));
  }
}

INSTANTIATE_TEST_SUITE_P(Sqlite, StoreInAChild, testing::Values(&InSqlite));

}  // namespace
}  // namespace mapperd::test
