// What every kind of Store must do. A new kind adds its opener at the end.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "mapperd/store/store.h"
#include "tests/support/files.h"
#include "tests/unit/store/maps.h"

namespace mapperd::test {
namespace {

using ::testing::HasSubstr;

// Opens the store that belongs to a scratch folder: the same one each time.
using Opener = absl::StatusOr<std::unique_ptr<Store>> (*)(const std::filesystem::path&,
                                                          StoreOptions);

class StoreContract : public testing::TestWithParam<Opener> {
 protected:
  void SetUp() override { Reopen(); }

  void Reopen() {
    store_.reset();
    auto opened = GetParam()(scratch_.path(), {.history = 10, .snapshot_every = 4});
    ASSERT_OK(opened);
    store_ = *std::move(opened);
  }
  const Map& At(std::size_t epoch) const { return epoch == 0 ? none_ : maps_[epoch - 1]; }
  absl::Status Commit(std::size_t epoch) {
    return store_->Commit(At(epoch - 1), At(epoch), RecordOf(At(epoch)));
  }
  Map Latest() { return store_->Latest().value().value_or(Map{}); }

  const Map none_;
  const std::vector<Map> maps_ = RandomHistory(5, 150);
  ScratchDir scratch_;
  std::unique_ptr<Store> store_;
};

TEST_P(StoreContract, StartsEmpty) {
  Reopen();
  EXPECT_FALSE(store_->Latest().value());
  EXPECT_TRUE(store_->History(5).value().empty());
  EXPECT_TRUE(absl::IsNotFound(store_->MapAt(Epoch{1}).status()));
  ASSERT_OK(store_->Compact(none_));
}

TEST_P(StoreContract, KeepsABoundedHistoryWithOrWithoutCompaction) {
  for (std::size_t latest = 1; latest <= 40; ++latest) {
    SCOPED_TRACE(latest);
    ASSERT_OK(Commit(latest));
    if (latest < 15 || latest % 7 == 0) {
      ASSERT_OK(store_->Compact(At(latest)));
    }
    if (latest % 6 == 0) Reopen();
    ASSERT_TRUE(Latest() == At(latest));
    const std::size_t oldest = latest > 10 ? latest - 9 : 1;
    const std::vector<EpochRecord> history = store_->History(SIZE_MAX).value();
    ASSERT_EQ(history.size(), latest - oldest + 1);
    for (std::size_t epoch = oldest; epoch <= latest; ++epoch) {
      ASSERT_TRUE(store_->MapAt(Epoch{epoch}).value() == At(epoch)) << epoch;
      ASSERT_EQ(history[latest - epoch], RecordOf(At(epoch)));
    }
  }
  EXPECT_THAT(store_->History(2).value(), testing::ElementsAre(RecordOf(At(40)), RecordOf(At(39))));
  for (const Epoch epoch : {Epoch{0}, Epoch{30}, Epoch{41}}) {
    EXPECT_THAT(store_->MapAt(epoch).status().ToString(), HasSubstr("the oldest is 31"));
  }
}

TEST_P(StoreContract, CommitsOnlyOnTopOfTheLatestMap) {
  EXPECT_TRUE(absl::IsAborted(Commit(2)));
  ASSERT_OK(Commit(1));
  ASSERT_OK(Commit(2));
  Reopen();
  for (const std::size_t epoch : {1, 2, 4}) EXPECT_TRUE(absl::IsAborted(Commit(epoch))) << epoch;
  Map rival = At(2);
  rival.changed_at = Time{};
  EXPECT_TRUE(absl::IsAborted(store_->Commit(rival, At(3), RecordOf(At(3)))));
  EXPECT_TRUE(absl::IsInvalidArgument(store_->Commit(At(2), At(4), RecordOf(At(4)))));
  EXPECT_TRUE(absl::IsInvalidArgument(store_->Commit(At(2), At(3), RecordOf(At(2)))));
  Map unreadable = At(3);
  unreadable.routing.routes.columns.pop_back();
  EXPECT_TRUE(absl::IsInvalidArgument(store_->Commit(At(2), unreadable, RecordOf(At(3)))));
  ASSERT_OK(store_->Compact(At(9)));
  EXPECT_TRUE(Latest() == At(2));
}

TEST_P(StoreContract, MayStartAtAnyEpoch) {
  ASSERT_OK(store_->Commit(none_, At(50), RecordOf(At(50))));
  ASSERT_OK(Commit(51));
  Reopen();
  EXPECT_TRUE(Latest() == At(51));
  EXPECT_THAT(store_->MapAt(Epoch{49}).status().ToString(), HasSubstr("the oldest is 50"));
}

TEST_P(StoreContract, RacingThreadsCommitEachEpochOnce) {
  std::atomic<int> won = 0;
  const auto race = [&] {
    for (std::size_t epoch = 1; epoch <= 20; ++epoch) {
      won += Commit(epoch).ok();
      const Map latest = Latest();
      EXPECT_TRUE(latest == At(Raw(latest.epoch)));
      ASSERT_OK(store_->Compact(latest));
    }
  };
  std::ignore = std::array{std::jthread(race), std::jthread(race), std::jthread(race)};
  EXPECT_EQ(won, 20);
  Reopen();
}

TEST_P(StoreContract, AmendsARecord) {
  ASSERT_OK(Commit(1));
  ASSERT_OK(Commit(2));
  EpochRecord record = RecordOf(At(1));
  record.steps.push_back({"install", std::chrono::microseconds{900}});
  ASSERT_OK(store_->Amend(record));
  EXPECT_TRUE(absl::IsNotFound(store_->Amend(RecordOf(At(3)))));
  Reopen();
  EXPECT_THAT(store_->History(9).value(), testing::ElementsAre(RecordOf(At(2)), record));
}

TEST_P(StoreContract, OpensWithTheLastCommitAfterAKill) {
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

INSTANTIATE_TEST_SUITE_P(Sqlite, StoreContract, testing::Values(&OpenSqliteStore));

}  // namespace
}  // namespace mapperd::test
