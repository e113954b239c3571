// The election of the coordinator, against a real etcd.
#include <gmock/gmock.h>

#include "tests/fabric/etcd/candidate.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

bool Follows(const Candidate& candidate, const std::string& leader) {
  return WaitUntil([&] { return candidate.now() == Leadership{.leader = leader}; });
}

std::string ErrorOf(const Candidate& candidate) {
  EXPECT_TRUE(WaitUntil([&] { return !candidate.now().error.ok(); }));
  return candidate.now().error.ToString();
}

// The terms that the candidate has held, with nullopt wherever it lost one.
std::vector<std::optional<Term>> TermsOf(const Candidate& candidate) {
  std::vector<std::optional<Term>> terms;
  for (const Leadership& news : candidate.heard()) {
    if (terms.empty() ? news.term.has_value() : news.term != terms.back())
      terms.push_back(news.term);
  }
  return terms;
}

TEST(ElectionTest, OneOfManyLeadsAndAnotherFollowsAtOnceWhenItLeaves) {
  EtcdSite site;
  std::map<std::string, std::unique_ptr<Candidate>> candidates;
  for (const char* name : {"a", "b", "c", "d"}) candidates[name] = site.Campaign(name);
  Term last{};
  while (!candidates.empty()) {
    std::string leader;
    ASSERT_TRUE(WaitUntil([&] {
      leader = candidates.begin()->second->now().leader;
      return candidates.contains(leader);
    }));
    const Term term = candidates[leader]->AwaitLead();
    EXPECT_GT(term, std::exchange(last, term));
    for (const auto& [name, other] : candidates) {
      if (name == leader) continue;
      EXPECT_TRUE(Follows(*other, leader));
      EXPECT_THAT(TermsOf(*other), testing::IsEmpty());
    }
    candidates.erase(leader);
  }
}

TEST(ElectionTest, TheNewestClaimLeadsAndTheDeposedWriteNothing) {
  EtcdSite site;
  const std::vector<Map> maps = RandomHistory(1, 6);
  const auto a = site.Campaign("a");
  const auto old = a->LeadersStore();
  for (std::size_t epoch = 1; epoch <= 5; ++epoch) ASSERT_OK(Commit(*old, maps, epoch));
  a->cluster().Claim(true);
  ASSERT_TRUE(WaitUntil([&] { return site.Entries("/mapperd/test/claims/").size() == 1; }));

  const auto b = site.Campaign("b");
  b->cluster().Claim(true);
  const Term of_b = b->AwaitLead();
  a->cluster().Claim(true);  // Repeating a claim does not make it newer.
  const auto reader = b->cluster().StoreFor(std::nullopt);
  for (Store* store : {old.get(), reader.get()}) {
    EXPECT_TRUE(absl::IsAborted(Commit(*store, maps, 6)));
    EXPECT_TRUE(absl::IsAborted(store->Amend(RecordOf(maps[0]))));
    EXPECT_TRUE(absl::IsAborted(store->Compact(maps[4])));
    EXPECT_TRUE(store->Latest().value() == maps[4]);
  }
  EXPECT_TRUE(Follows(*a, "b"));
  EXPECT_THAT(TermsOf(*b), testing::ElementsAre(of_b));

  b->cluster().Claim(false);
  const Term again = a->AwaitLead();
  EXPECT_GT(again, of_b);
  EXPECT_TRUE(absl::IsAborted(Commit(*old, maps, 6)));

  a->cluster().Claim(false);
  ASSERT_TRUE(WaitUntil([&] { return site.Entries("/mapperd/test/claims/").empty(); }));
  EXPECT_TRUE(Follows(*b, "a"));
  ASSERT_OK(Commit(*a->cluster().StoreFor(again), maps, 6));
}

TEST(ElectionTest, AClaimThatOutlivesItsLeaseGrowsNoNewer) {
  EtcdSite site;
  site.options.lease = 3s;
  const auto a = site.Campaign("a");
  a->cluster().Claim(true);
  ASSERT_TRUE(WaitUntil([&] { return site.Entries("/mapperd/test/claims/").size() == 1; }));
  const etcd::LeaseId lost = site.Entries("/mapperd/test/claims/")[0].lease;
  const auto b = site.Campaign("b");
  b->cluster().Claim(true);
  const Term term = b->AwaitLead();

  ASSERT_OK(site.client->LeaseRevoke(lost));
  ASSERT_TRUE(WaitUntil([&] { return site.Entries("/mapperd/test/claims/").size() == 2; }));
  const auto c = site.Campaign("c");
  EXPECT_TRUE(Follows(*c, "b"));
  EXPECT_TRUE(Follows(*a, "b"));
  ASSERT_OK(Commit(*b->cluster().StoreFor(term), RandomHistory(1, 1), 1));
}

class LeaderFailureTest : public testing::TestWithParam<int> {};

TEST_P(LeaderFailureTest, AnotherLeadsAndTheFirstCommitsNothing) {
  EtcdSite site;
  auto child = Process::StartWithConsole(
      {.argv = {Built("test-bin/mapperd-candidate"), site.credentials.Candidate("child"),
                site.options.members[0]}});
  ASSERT_OK(child);
  ASSERT_OK(child->Ask("", "ready> "));
  const auto successor = site.Campaign("heir");
  ASSERT_TRUE(Follows(*successor, "child"));

  child->Signal(GetParam());
  const auto store = successor->LeadersStore();
  if (GetParam() == SIGSTOP) {
    child->Signal(SIGCONT);
    EXPECT_THAT(child->Ask("commit", "ready> ").value(), HasSubstr("does not hold the lead"));
  }
  ASSERT_OK(Commit(*store, RandomHistory(2, 1), 1));
}

INSTANTIATE_TEST_SUITE_P(BySignal, LeaderFailureTest, testing::Values(SIGKILL, SIGSTOP));

TEST(ElectionTest, TheLeadAndItsCommitsOutlastTheLossOfEtcdsLeader) {
  EtcdSite site(3);
  site.options.lease = 5s;
  const std::vector<Map> maps = RandomHistory(3, 4);
  const auto leader = site.Campaign("a");
  const Term term = leader->AwaitLead();
  const auto store = leader->LeadersStore();
  const auto commit = [&](std::size_t epoch) {
    return WaitUntil([&] {
      Commit(*store, maps, epoch).IgnoreError();
      return store->ReadHead().value_or(Head{}).epoch == Epoch{epoch};
    });
  };
  ASSERT_TRUE(commit(1));
  const std::size_t stopped = site.etcd->Leader();
  site.etcd->Stop(stopped);
  ASSERT_TRUE(commit(2));
  ASSERT_OK(Commit(*store, maps, 3));
  site.etcd->Continue(stopped);
  site.etcd->Kill(site.etcd->Leader());
  ASSERT_TRUE(commit(4));
  EXPECT_THAT(TermsOf(*leader), testing::ElementsAre(term));
}

TEST(ElectionTest, WithoutAQuorumTheTermEndsAndANewOneBeginsWhenItIsBack) {
  EtcdSite site(3);
  site.options.lease = 2s;
  const std::vector<Map> maps = RandomHistory(4, 2);
  const auto leader = site.Campaign("a");
  const Term term = leader->AwaitLead();
  const auto old = leader->LeadersStore();
  ASSERT_OK(Commit(*old, maps, 1));

  site.etcd->Kill(0);
  site.etcd->Kill(1);
  ASSERT_TRUE(WaitUntil([&] { return !leader->now().term; }));
  EXPECT_THAT(ErrorOf(*leader), HasSubstr("no quorum"));
  EXPECT_EQ(leader->now().leader, "");
  EXPECT_THAT(old->Latest().status().ToString(),
              testing::AllOf(HasSubstr("UNAVAILABLE"), HasSubstr(site.options.members[0]),
                             HasSubstr("no leader")));

  ASSERT_OK(site.etcd->Restart(1));
  EXPECT_GT(leader->AwaitLead(), term);
  ASSERT_OK(leader->now().error);
  EXPECT_TRUE(absl::IsAborted(Commit(*old, maps, 2)));
  ASSERT_OK(Commit(*leader->LeadersStore(), maps, 2));
}

TEST(ElectionTest, EtcdRefusesAnAgentAndAStranger) {
  EtcdSite site;
  Credentials others(site.scratch / "others");
  ASSERT_OK(site.client->Txn({}));
  // Each client trusts our etcd, so that only etcd can be the side that refuses.
  for (const auto& file : {site.credentials.Agent(), others.Candidate("a")}) {
    Credential::Tls tls = OpenKeyring(file)->current()->tls();
    tls.etcd_authorities = site.keyring->current()->tls().etcd_authorities;
    const auto client = etcd::Client::Connect(
        site.options.members,
        [shared = std::make_shared<const Credential::Tls>(tls)] { return shared; });
    EXPECT_THAT(
        client->Txn({.success = {etcd::Put{"/mapperd/test/leader", "x"}}}).status().ToString(),
        HasSubstr("refuses our credential"));
  }
  EXPECT_THAT(site.Entries(), testing::IsEmpty());
}

TEST(ElectionTest, WeRefuseAStrangersEtcd) {
  EtcdSite site;
  const Candidate stranger(site.options, Credentials(site.scratch / "others").Candidate("a"));
  EXPECT_THAT(ErrorOf(stranger), HasSubstr("certificate verify failed"));
  EXPECT_THAT(site.Entries(), testing::IsEmpty());
}

TEST(ElectionTest, AReplacedCredentialIsTakenUpWithinTheTerm) {
  EtcdSite site;
  const std::filesystem::path file = site.credentials.Candidate("a", kInThePast);
  Candidate candidate(site.options, file);
  const auto replace = [&] {
    std::filesystem::rename(site.credentials.Candidate("a"), file);
    ASSERT_OK(candidate.keyring().Refresh());
  };
  EXPECT_THAT(ErrorOf(candidate), HasSubstr("refuses our credential"));
  replace();
  const auto store = candidate.LeadersStore();
  replace();
  ASSERT_OK(Commit(*store, RandomHistory(1, 1), 1));
}

TEST(ElectionTest, ANewerFormatIsNeitherLedNorRead) {
  EtcdSite site;
  site.Write(etcd::Put{"/mapperd/test/format", "2"});
  const auto candidate = site.Campaign("a");
  candidate->cluster().Claim(true);
  EXPECT_THAT(ErrorOf(*candidate), HasSubstr("format version 2"));
  const auto store = candidate->cluster().StoreFor(std::nullopt);
  EXPECT_TRUE(absl::IsFailedPrecondition(store->ReadHead().status()));
  EXPECT_TRUE(absl::IsFailedPrecondition(store->Latest().status()));
  EXPECT_EQ(site.Entries().size(), 1);
}

}  // namespace
}  // namespace mapperd::test
