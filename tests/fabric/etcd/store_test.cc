// The etcd store against a real etcd: the contract of every store, and what etcd can do to it.
#include <gmock/gmock.h>

#include <ranges>

#include "mapperd/store/etcd_store.h"
#include "tests/fabric/etcd/candidate.h"
#include "tests/unit/store/contract.h"

namespace mapperd::test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr char kDeltaChunks[] = "/mapperd/test/tables/deltas/chunks/";
constexpr char kDeltaUploads[] = "/mapperd/test/tables/deltas/uploads/";

// Each time the store is opened, a new candidate opens it in a new term.
Opener InEtcd(const std::filesystem::path&) {
  return [site = std::make_shared<EtcdSite>(),
          leader = std::shared_ptr<Candidate>()](StoreOptions options) mutable {
    leader.reset();
    site->options.store = options;
    leader = site->Campaign("a");
    return leader->LeadersStore();
  };
}

INSTANTIATE_TEST_SUITE_P(Etcd, StoreContract, testing::Values(&InEtcd));

// Wraps the real client, and drops or duplicates requests as a network can.
class FaultyClient final : public etcd::Client {
 public:
  explicit FaultyClient(Client& real) : real_(real) {}

  absl::StatusOr<etcd::TxnResponse> Txn(const etcd::TxnRequest& transaction,
                                        Clock::time_point deadline) override {
    if (sent.size() >= cut_after) return absl::UnavailableError("cut off");
    sent.push_back(transaction);
    if (repeats) real_.Txn(transaction, deadline).IgnoreError();
    return real_.Txn(transaction, deadline);
  }
  absl::Status Compact(etcd::Revision revision) override { return real_.Compact(revision); }
  absl::StatusOr<etcd::LeaseId> LeaseGrant(std::chrono::seconds length) override {
    return real_.LeaseGrant(length);
  }
  absl::StatusOr<bool> LeaseKeepAlive(etcd::LeaseId lease, Clock::time_point deadline) override {
    return real_.LeaseKeepAlive(lease, deadline);
  }
  absl::Status LeaseRevoke(etcd::LeaseId lease) override { return real_.LeaseRevoke(lease); }

  std::vector<etcd::TxnRequest> sent;
  std::size_t cut_after = SIZE_MAX;
  bool repeats = false;  // Sends each request twice, and returns the second response.

 private:
  Client& real_;
};

class EtcdStoreTest : public testing::Test {
 protected:
  std::unique_ptr<Store> FaultyStore() {
    return etcd::MakeStore(faulty_, etcd::Keys("test"), leader_->AwaitLead(), site_.options.store);
  }

  EtcdSite site_;
  FaultyClient faulty_{*site_.client};
  std::unique_ptr<Candidate> leader_ = site_.Campaign("a");
  std::unique_ptr<Store> store_ = FaultyStore();
};

TEST_F(EtcdStoreTest, ASmallCommitIsOneRequestAndAnIdleCompactNone) {
  const std::vector<Map> maps = RandomHistory(1, 2);
  ASSERT_OK(Commit(*store_, maps, 1));
  faulty_.sent.clear();
  ASSERT_OK(Commit(*store_, maps, 2));
  EXPECT_EQ(faulty_.sent.size(), 1);
  ASSERT_OK(store_->Compact(maps[1]));
  faulty_.sent.clear();
  ASSERT_OK(store_->Compact(maps[1]));
  EXPECT_THAT(faulty_.sent, IsEmpty());
}

TEST_F(EtcdStoreTest, ALargeCommitThatIsCutOffAtAnyStepShowsNothing) {
  const std::vector<Map> maps = BulkyHistory(2);
  const auto reader = leader_->cluster().StoreFor(std::nullopt);
  for (std::size_t epoch = 1; epoch <= 2; ++epoch) {
    for (faulty_.cut_after = 0;; ++faulty_.cut_after) {
      faulty_.sent.clear();
      if (Commit(*store_, maps, epoch).ok()) break;
      ASSERT_EQ(Raw(reader->ReadHead().value().epoch), epoch - 1);
      ASSERT_EQ(reader->History(9).value().size(), epoch - 1);
    }
    EXPECT_TRUE(reader->Latest().value() == maps[epoch - 1]);
  }
  EXPECT_GE(site_.Entries(kDeltaChunks).size(), 3);
  EXPECT_THAT(site_.Entries(kDeltaUploads), IsEmpty());
}

TEST_F(EtcdStoreTest, TheChunksOfAFailedOrDeposedWriterAreCleared) {
  const std::vector<Map> bulky = BulkyHistory(2);
  std::vector<Map> maps = {bulky[0], NextMap(bulky[0], bulky[0].fabric), bulky[1]};
  maps[2].epoch = Epoch{3};
  const auto abandon = [&](const std::vector<Map>& history, std::size_t epoch) {
    faulty_.cut_after = faulty_.sent.size() + 4;
    EXPECT_FALSE(Commit(*store_, history, epoch).ok());
    EXPECT_THAT(site_.Entries(kDeltaChunks), testing::SizeIs(2));
    faulty_.cut_after = SIZE_MAX;
  };
  ASSERT_OK(Commit(*store_, maps, 1));
  abandon(bulky, 2);
  ASSERT_OK(Commit(*store_, maps, 2));
  ASSERT_OK(store_->Compact(maps[1]));
  EXPECT_THAT(site_.Entries(kDeltaChunks), IsEmpty());

  abandon(maps, 3);
  leader_.reset();
  leader_ = site_.Campaign("b");
  const auto successor = leader_->LeadersStore();
  ASSERT_OK(successor->Compact(maps[1]));
  EXPECT_TRUE(absl::IsAborted(Commit(*store_, maps, 3)));
  EXPECT_THAT(site_.Entries(kDeltaChunks), IsEmpty());
  EXPECT_THAT(site_.Entries(kDeltaUploads), IsEmpty());
  EXPECT_TRUE(successor->Latest().value() == maps[1]);
}

TEST_F(EtcdStoreTest, ARequestThatArrivesTwiceOrLateDoesNoHarm) {
  site_.options.store = {.history = 2, .snapshot_every = 2};
  store_ = FaultyStore();
  faulty_.repeats = true;
  std::vector<Map> maps = BulkyHistory(3);
  maps.push_back(NextMap(maps[2], maps[2].fabric));
  EpochRecord amended;
  for (std::size_t epoch = 1; epoch <= maps.size(); ++epoch) {
    ASSERT_OK(Commit(*store_, maps, epoch));
    amended = RecordOf(maps[epoch - 1]);
    for (amended.waves = 1; amended.waves < 3; ++amended.waves) ASSERT_OK(store_->Amend(amended));
    ASSERT_OK(store_->Compact(maps[epoch - 1]));
  }
  for (const etcd::TxnRequest& late : faulty_.sent | std::views::reverse) {
    ASSERT_OK(site_.client->Txn(late));
  }
  EXPECT_TRUE(store_->MapAt(Epoch{3}).value() == maps[2]);
  EXPECT_TRUE(store_->Latest().value() == maps[3]);
  EXPECT_EQ(store_->History(1).value().at(0).waves, 2);
}

// A release that knows nothing of gaps takes its oldest epoch from the first key among the records.
TEST_F(EtcdStoreTest, AnOlderReleaseSeesOnlyTheEpochsSinceTheLastJump) {
  const auto oldest_for_older_release = [&] {
    const std::string key = site_.Entries("/mapperd/test/tables/records/rows/").at(0).key;
    return std::stoull(key.substr(key.rfind('/') + 1));
  };
  const std::vector<Map> all = RandomHistory(1, 50);
  std::vector<Map> maps = {all[0], all[1], all[19], all[20]};
  maps.insert(maps.end(), all.begin() + 39, all.end());
  const std::vector<std::uint64_t> expected = {1,  1,  20, 20, 40, 40, 40, 40,
                                               40, 40, 40, 40, 40, 40, 41};
  faulty_.repeats = true;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    ASSERT_OK(Commit(*store_, maps, i + 1));
    ASSERT_OK(store_->Compact(maps[i]));
    EXPECT_EQ(oldest_for_older_release(), expected.at(i)) << "at epoch " << Raw(maps[i].epoch);
  }
  EXPECT_EQ(site_.Entries("/mapperd/test/tables/records/").size(), 10);
}

TEST_F(EtcdStoreTest, AJumpThatHasLostItsSnapshotIsDamage) {
  const std::vector<Map> all = RandomHistory(1, 20);
  for (const std::size_t i : {1, 2}) ASSERT_OK(Commit(*store_, {all[0], all[19]}, i));
  site_.Write(etcd::Delete{{etcd::Keys("test").Row(StoreTable::kSnapshots, 20)}});
  EXPECT_THAT(store_->Latest().status().ToString(), HasSubstr("some epochs are missing"));
}

TEST_F(EtcdStoreTest, ADamagedStoreSaysSoAndIsNotWrittenAgain) {
  const std::vector<Map> maps = RandomHistory(1, 4);
  for (std::size_t epoch = 1; epoch <= 3; ++epoch) ASSERT_OK(Commit(*store_, maps, epoch));
  for (const etcd::KeyValue& entry : site_.Entries("/mapperd/test/")) {
    if (!entry.key.ends_with("head") && entry.key.find("/tables/") == std::string::npos) continue;
    SCOPED_TRACE(entry.key);
    site_.Write(etcd::Put{entry.key, "x" + entry.value});
    const auto store = leader_->LeadersStore();
    absl::Status status = store->Latest().status();
    status.Update(store->History(9).status());
    EXPECT_THAT(status.ToString(), HasSubstr("restore etcd from a backup"));
    EXPECT_TRUE(absl::IsDataLoss(Commit(*store, maps, 4)));
    site_.Write(etcd::Put{entry.key, entry.value});
  }
}

TEST(EtcdSpaceTest, CompactionKeepsEtcdWithinItsQuotaAndLeavesOtherClustersAlone) {
  EtcdSite site(1, {"--quota-backend-bytes=25000000", "--backend-batch-interval=5ms"});
  const std::vector<Map> small = RandomHistory(1, 1);
  site.options.cluster = "test2";
  ASSERT_OK(Commit(*site.Campaign("b")->LeadersStore(), small, 1));
  const auto theirs = [&] {
    std::vector<std::pair<std::string, etcd::Revision>> all;
    for (const auto& entry : site.Entries("/mapperd/test2/")) {
      all.emplace_back(entry.key, entry.mod_revision);
    }
    return all;
  };
  const auto before = theirs();

  site.options.cluster = "test";
  site.options.store = {.history = 2, .snapshot_every = 2};
  const auto leader = site.Campaign("a");
  const auto store = leader->LeadersStore();
  const std::vector<Map> maps = BulkyHistory(22);  // With its snapshots, some 40 MB.
  for (std::size_t epoch = 1; epoch <= maps.size(); ++epoch) {
    ASSERT_OK(Commit(*store, maps, epoch)) << epoch;
    ASSERT_OK(store->Compact(maps[epoch - 1])) << epoch;
  }
  EXPECT_TRUE(store->MapAt(Epoch{21}).value() == maps[20]);
  EXPECT_EQ(theirs(), before);
}

TEST(EtcdSpaceTest, AFullEtcdSaysWhatToDoAndStillReads) {
  EtcdSite site(1, {"--quota-backend-bytes=4000000", "--backend-batch-interval=5ms"});
  const auto leader = site.Campaign("a");
  const auto store = leader->LeadersStore();
  const std::vector<Map> maps = BulkyHistory(8);
  std::size_t latest = 0;
  absl::Status status;
  while (latest < maps.size() && (status = Commit(*store, maps, latest + 1)).ok()) ++latest;
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_THAT(status.ToString(), HasSubstr("etcd is full: raise quota-backend-bytes"));
  ASSERT_GT(latest, 0);
  EXPECT_TRUE(store->Latest().value() == maps[latest - 1]);
}

TEST(EtcdQuorumTest, ACommitThatTimedOutMayStillLand) {
  EtcdSite site(3);
  const std::size_t etcd_leader = site.etcd->Leader();
  site.options.members = {site.options.members[etcd_leader]};
  const auto leader = site.Campaign("a");
  const auto store = leader->LeadersStore();
  const std::vector<Map> maps = RandomHistory(1, 3);
  ASSERT_OK(Commit(*store, maps, 1));

  for (const std::size_t other : {1, 2}) site.etcd->Stop((etcd_leader + other) % 3);
  EXPECT_TRUE(absl::IsUnavailable(Commit(*store, maps, 2)));
  // With only one member resumed, etcd can elect only a leader whose log holds the commit.
  site.etcd->Continue((etcd_leader + 1) % 3);
  ASSERT_TRUE(WaitUntil([&] { return store->ReadHead().value_or(Head{}).epoch == Epoch{2}; }));
  EXPECT_TRUE(absl::IsAborted(Commit(*store, maps, 2)));
  EXPECT_TRUE(store->Latest().value() == maps[1]);
  ASSERT_OK(Commit(*store, maps, 3));
}

TEST(EtcdQuorumTest, ACommitPassesOverAMemberThatIsStoppedOrDead) {
  EtcdSite site(3);
  const std::size_t follower = (site.etcd->Leader() + 1) % 3;
  std::swap(site.options.members[0], site.options.members[follower]);
  const std::vector<Map> maps = RandomHistory(1, 2);
  site.etcd->Stop(follower);
  ASSERT_OK(Commit(*site.Campaign("a")->LeadersStore(), maps, 1));
  site.etcd->Kill(follower);
  ASSERT_OK(Commit(*site.Campaign("b")->LeadersStore(), maps, 2));
}

TEST(EtcdQuorumTest, ALargeCommitLeavesTheMemberThatStopsUnderIt) {
  EtcdSite site(3);
  const std::size_t follower = (site.etcd->Leader() + 1) % 3;
  const std::size_t other = 3 - follower - site.etcd->Leader();
  site.options.members = {site.options.members[follower], site.options.members[other]};
  const std::vector<Map> maps = BulkyHistory(2);
  site.etcd->Stop(other);
  const auto leader = site.Campaign("a");
  const auto store = leader->LeadersStore();
  ASSERT_OK(Commit(*store, maps, 1));
  site.etcd->Continue(other);
  site.etcd->Stop(follower);
  ASSERT_OK(Commit(*store, maps, 2));
  EXPECT_TRUE(store->Latest().value() == maps[1]);
}

}  // namespace
}  // namespace mapperd::test
