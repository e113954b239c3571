#include "mapperd/election/move_to_etcd.h"

#include <gmock/gmock.h>

#include "common/base/files.h"
#include "fmt/core.h"
#include "tests/fabric/etcd/candidate.h"

namespace mapperd::test {
namespace {

using ::testing::HasSubstr;

class MoveTest : public testing::Test {
 protected:
  MoveTest() { site_.options.store.history = 1000; }

  // Puts `maps` in the SQLite store as a kill would leave it, with some commits only in the log.
  void Keep(const std::vector<Map>& maps, std::size_t history = 1000) {
    const ScratchDir live;
    const auto store =
        OpenSqliteStore(live.path(), {.history = history, .snapshot_every = 4}).value();
    for (std::size_t epoch = 1; epoch <= maps.size(); ++epoch) {
      ASSERT_OK(Commit(*store, maps, epoch));
      if (epoch + 2 < maps.size()) {
        ASSERT_OK(store->Compact(maps[epoch - 1]));
      }
    }
    std::filesystem::remove_all(state_);
    std::filesystem::copy(live.path(), state_);
  }

  std::map<std::string, std::string> StoreFiles() const {
    std::map<std::string, std::string> files;
    for (const auto& file : std::filesystem::directory_iterator(state_)) {
      const std::string name = file.path().filename();
      if (name.starts_with(kStoreFile)) files[name] = ReadFile(file.path(), 1 << 30).value();
    }
    return files;
  }

  Command MoveCommand() {
    const std::filesystem::path config = site_.scratch / "mapperd.toml";
    EXPECT_TRUE(
        ReplaceFile(config, fmt::format("cluster = 'test'\nstate_dir = '{}'\n"
                                        "credential = '{}'\netcd = ['{}']\n"
                                        "candidates = ['127.0.0.1']\n",
                                        state_.string(), site_.credentials.Candidate("a").string(),
                                        site_.options.members[0]))
            .ok());
    return {.argv = {Built("bin/mapperd"), "--config", config, "--move-to-etcd"}};
  }
  Finished Move() { return test::Run(MoveCommand()).value(); }

  EtcdSite site_;
  const std::filesystem::path state_ = site_.scratch / "state";
  EtcdCluster observer_{{.members = site_.options.members, .cluster = "test"}, *site_.keyring};
  const std::unique_ptr<Store> in_etcd_ = observer_.StoreFor(std::nullopt);
};

TEST_F(MoveTest, MovesTheWholeHistoryOnceAndOnlyReadsTheFiles) {
  const std::vector<Map> maps = RandomHistory(7, 31);
  Keep({maps.begin(), maps.end() - 1}, 10);
  const auto files = StoreFiles();
  EXPECT_THAT(RefuseUnmovedStore(state_, *in_etcd_).ToString(), HasSubstr("--move-to-etcd"));

  const auto idle = site_.Campaign("b");
  idle->AwaitLead();
  const Finished moved = Move();
  EXPECT_EQ(moved.status, 0) << moved.errors;
  EXPECT_THAT(moved.output, HasSubstr("moved epochs 18 to 30"));
  const std::vector<EpochRecord> history = in_etcd_->History(99).value();
  ASSERT_EQ(history.size(), 13);
  for (std::size_t epoch = 18; epoch <= 30; ++epoch) {
    EXPECT_TRUE(in_etcd_->MapAt(Epoch{epoch}).value() == maps[epoch - 1]) << epoch;
    EXPECT_EQ(history[30 - epoch], RecordOf(maps[epoch - 1]));
  }
  ASSERT_OK(RefuseUnmovedStore(state_, *in_etcd_));

  ASSERT_TRUE(WaitUntil([&] { return Commit(*idle->LeadersStore(), maps, 31).ok(); }));
  EXPECT_THAT(Move().output, HasSubstr("is in etcd already"));
  EXPECT_TRUE(in_etcd_->Latest().value() == maps[30]);
  EXPECT_TRUE(StoreFiles() == files);
}

TEST_F(MoveTest, MovesAHistoryWithGaps) {
  const std::vector<Map> all = RandomHistory(7, 40);
  const std::vector<Map> maps = {all[0], all[1], all[19], all[38], all[39]};
  Keep(maps);
  EXPECT_THAT(Move().output, HasSubstr("moved epochs 1 to 40"));
  EXPECT_EQ(in_etcd_->History(99).value().size(), maps.size());
  for (const Map& map : maps) EXPECT_TRUE(in_etcd_->MapAt(map.epoch).value() == map);
  EXPECT_THAT(in_etcd_->MapAt(Epoch{30}).status().ToString(), HasSubstr("from epoch 20 to 39"));
}

TEST_F(MoveTest, AStoreThatWasClosedCleanlyIsLeftAsItIsToo) {
  Keep(RandomHistory(7, 3));
  ASSERT_OK(OpenSqliteStore(state_));
  const auto files = StoreFiles();
  EXPECT_EQ(Move().status, 0);
  EXPECT_TRUE(StoreFiles() == files);
}

TEST_F(MoveTest, AMoveThatIsKilledShowsNothingAndCanBeRunAgain) {
  Keep(RandomHistory(8, 150));
  Process first = Process::Start(MoveCommand()).value();
  ASSERT_TRUE(WaitUntil([&] { return site_.Entries("/mapperd/test/tables/").size() > 20; }));
  first.Stop(SIGKILL);
  EXPECT_FALSE(in_etcd_->Latest().value());
  EXPECT_TRUE(absl::IsFailedPrecondition(RefuseUnmovedStore(state_, *in_etcd_)));

  // The second move has a different history, so that a row left over from the first would show.
  const std::vector<Map> maps = BulkyHistory(2);
  Keep(maps);
  EXPECT_EQ(Move().status, 0);
  EXPECT_TRUE(in_etcd_->Latest().value() == maps[1]);
  EXPECT_EQ(site_.Entries("/mapperd/test/tables/records/").size(), 2);
}

TEST_F(MoveTest, NeverOverwritesAnotherHistory) {
  Keep(RandomHistory(1, 3));
  const std::vector<Map> theirs = RandomHistory(2, 3);
  const auto leader = site_.Campaign("b");
  const auto store = leader->LeadersStore();
  for (std::size_t epoch = 1; epoch <= 3; ++epoch) {
    ASSERT_OK(Commit(*store, theirs, epoch));
    const Finished refused = Move();
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.errors, HasSubstr("nothing was moved"));
  }
  EXPECT_TRUE(in_etcd_->Latest().value() == theirs[2]);
}

TEST_F(MoveTest, SaysWhyItCannotBegin) {
  ASSERT_OK(RefuseUnmovedStore(state_, *in_etcd_));
  EXPECT_THAT(Move().errors, HasSubstr("there is no store at"));
  ASSERT_OK(OpenSqliteStore(state_));
  ASSERT_OK(RefuseUnmovedStore(state_, *in_etcd_));
  EXPECT_THAT(Move().errors, HasSubstr("holds no map"));

  Keep(RandomHistory(1, 3));
  {
    const auto daemon = LockFolder(state_);
    EXPECT_THAT(Move().errors, HasSubstr(std::to_string(getpid())));
  }
  std::filesystem::resize_file(state_ / kStoreFile, 100);
  EXPECT_THAT(Move().errors, HasSubstr("is damaged"));
  EXPECT_TRUE(absl::IsDataLoss(RefuseUnmovedStore(state_, *in_etcd_)));
  EXPECT_THAT(test::Run({.argv = {Built("bin/mapperd"), "--move-to-etcd"}}).value().errors,
              HasSubstr("etcd's members"));
  EXPECT_THAT(site_.Entries(), testing::IsEmpty());
}

}  // namespace
}  // namespace mapperd::test
