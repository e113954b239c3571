#include "tests/unit/store/contract.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

namespace mapperd::test {
namespace {

using ::testing::HasSubstr;

TEST_P(StoreContract, StartsEmpty) {
  Reopen();
  EXPECT_FALSE(store_->Latest().value());
  EXPECT_EQ(store_->ReadHead().value(), Head{});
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
    ASSERT_EQ(store_->ReadHead().value(), (Head{Epoch{latest}, At(latest).changed_at}));
    const std::size_t oldest = latest > 10 ? latest - 9 : 1;
    const std::vector<EpochRecord> history = store_->History(SIZE_MAX).value();
    ASSERT_EQ(history.size(), latest - oldest + 1);
    for (std::size_t epoch = oldest; epoch <= latest; ++epoch) {
      ASSERT_TRUE(store_->MapAt(Epoch{epoch}).value() == At(epoch)) << epoch;
      ASSERT_EQ(history[latest - epoch], RecordOf(At(epoch)));
    }
  }
  EXPECT_TRUE(store_->History(0).value().empty());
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
  EXPECT_TRUE(absl::IsInvalidArgument(Jump(2, 2)));
  EXPECT_TRUE(absl::IsInvalidArgument(Jump(2, 1)));
  EXPECT_TRUE(absl::IsAborted(Jump(1, 9)));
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

TEST_P(StoreContract, AJumpKeepsTheEpochsBeforeIt) {
  for (std::size_t epoch = 1; epoch <= 6; ++epoch) ASSERT_OK(Commit(epoch));
  Map far = At(7);
  far.epoch = Epoch{5'000'000'000};
  ASSERT_OK(store_->Commit(At(6), far, RecordOf(far)));
  ASSERT_OK(store_->Compact(far));
  Reopen();

  EXPECT_TRUE(Latest() == far);
  EXPECT_EQ(store_->History(99).value().size(), 7);
  EXPECT_THAT(store_->History(2).value(), testing::ElementsAre(RecordOf(far), RecordOf(At(6))));
  for (std::size_t epoch = 1; epoch <= 6; ++epoch) {
    EXPECT_TRUE(store_->MapAt(Epoch{epoch}).value() == At(epoch)) << epoch;
  }
  for (const Epoch skipped : {Epoch{7}, Epoch{4'999'999'999}}) {
    const absl::Status status = store_->MapAt(skipped).status();
    EXPECT_TRUE(absl::IsNotFound(status));
    EXPECT_THAT(status.ToString(), HasSubstr("jumped from epoch 6 to 5000000000"));
    EXPECT_TRUE(absl::IsNotFound(store_->Amend({.epoch = skipped})));
  }
  ASSERT_OK(store_->Amend(RecordOf(At(3))));
  EXPECT_TRUE(absl::IsAborted(Commit(7)));
  const Map next = NextMap(far, far.fabric);
  ASSERT_OK(store_->Commit(far, next, RecordOf(next)));
  EXPECT_TRUE(Latest() == next);
}

TEST_P(StoreContract, RetentionCountsOnlyTheEpochsThatExist) {
  // Jumps follow the first epoch, a snapshot and each other, and all are pruned in the end.
  const std::vector<std::size_t> epochs = {1,  20, 21, 22, 23, 24, 26, 50, 51, 52, 53, 54, 55,
                                           56, 90, 91, 92, 93, 94, 95, 96, 97, 98, 99, 100};
  for (std::size_t i = 0; i < epochs.size(); ++i) {
    SCOPED_TRACE(epochs[i]);
    ASSERT_OK(Jump(i == 0 ? 0 : epochs[i - 1], epochs[i]));
    if (i % 5 != 3) {
      ASSERT_OK(store_->Compact(At(epochs[i])));
    }
    if (i % 2 == 0) Reopen();
    const std::vector<EpochRecord> history = store_->History(SIZE_MAX).value();
    ASSERT_EQ(history.size(), std::min<std::size_t>(i + 1, 10));
    for (std::size_t back = 0; back <= i; ++back) {
      const Map& committed = At(epochs[i - back]);
      const absl::StatusOr<Map> read = store_->MapAt(committed.epoch);
      if (back < 10) {
        ASSERT_EQ(history[back], RecordOf(committed));
        ASSERT_TRUE(read.value() == committed);
      } else {
        ASSERT_THAT(read.status().ToString(), HasSubstr("the oldest is"));
      }
    }
  }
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
  record.steps.push_back({StepKind::kInstall, std::chrono::microseconds{900}});
  record.install_state = InstallState::kInstalled;
  ASSERT_OK(store_->Amend(record));
  EXPECT_TRUE(absl::IsNotFound(store_->Amend(RecordOf(At(3)))));
  Reopen();
  EXPECT_THAT(store_->History(9).value(), testing::ElementsAre(RecordOf(At(2)), record));
}

}  // namespace
}  // namespace mapperd::test
