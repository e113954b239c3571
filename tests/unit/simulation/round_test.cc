// Stories of the coordinator's three small machines: Round, CommitState and Debouncer.

#include "core/tree/round.h"

#include "core/commit/commit_state.h"
#include "core/commit/debouncer.h"
#include "gtest/gtest.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using enum Round::Result;

constexpr Instant kStart{1h};
constexpr ShortDigest kProposal{7};

// A letter for each node: Acknowledged, Silent, objects about a Port, has a Full disk, or is gone.
std::vector<Member> Answers(std::string_view letters) {
  std::vector<Member> members;
  for (std::size_t i = 0; i < letters.size(); ++i) {
    if (letters[i] == '-') continue;
    Member& member = members.emplace_back(Member{.id = MemberId{i + 1}});
    member.answered = letters[i] == 'S' ? ShortDigest{6} : kProposal;
    if (letters[i] == 'P') member.objection = std::make_shared<Objection>(Objection{Guid{1}});
    if (letters[i] == 'F') member.objection = std::make_shared<Objection>();
  }
  return members;
}

TEST(RoundTest, JudgesByWhatItHasHeard) {
  const struct {
    const char* why;
    std::vector<std::string_view> heard;
    Instant::duration at;
    Round::Result want;
    bool is_repair = false;
    bool has_probed = false;
  } kStories[] = {
      {"nothing is heard yet", {}, 0s, kOpen},
      {"all acknowledge", {"SSS", "AAA"}, 1ms, kAgreed},
      {"one is silent", {"AAS"}, 1999ms, kOpen},
      {"then a majority is enough", {"AAS"}, 2s, kAgreed},
      {"the tree gets time to mend", {"AASS"}, 4s, kOpen},
      {"and then its answers count", {"AASS", "AAAS"}, 3s, kAgreed},
      {"half is no majority", {"AASS"}, 5s, kFailed},
      {"nobody waits for one that has gone", {"AAS", "AA-"}, 1ms, kAgreed},
      {"those that have gone were asked", {"ASS", "A--"}, 5s, kFailed},
      {"an answer outlasts its node", {"AAS", "A-S"}, 2s, kAgreed},
      {"and a stale roll", {"AAS", "ASS"}, 2s, kAgreed},
      {"an answer counts once", {"ASS", "ASS"}, 5s, kFailed},
      {"a full disk holds up nobody", {"AAF"}, 1ms, kAgreed},
      {"but does not acknowledge", {"AFF"}, 5s, kFailed},
      {"until it has room", {"AFF", "AAF"}, 1ms, kAgreed},
      {"an objection asks for a probe", {"APS"}, 1ms, kObjected},
      {"only once", {"APP"}, 1ms, kAgreed, false, true},
      {"a repair waits a little", {"APS"}, 49ms, kOpen, true},
      {"and needs no majority", {"ASS"}, 50ms, kAgreed, true},
  };
  for (const auto& story : kStories) {
    Round round(kProposal, kStart, story.has_probed);
    for (const std::string_view letters : story.heard) round.Hear(Answers(letters));
    const Instant now = kStart + story.at;
    EXPECT_EQ(round.Judge(now, [&] { return story.is_repair; }), story.want) << story.why;
    EXPECT_TRUE(story.want != kOpen || round.NextJudgement(now) > now) << story.why;
  }
}

// `routes` stands for its tables.
CommitState::MapPtr MapOf(std::uint64_t epoch, std::uint64_t routes) {
  Map map{.epoch = Epoch{epoch}, .fabric = Fabric({Node{.guid = Guid{1}, .ports = {Port{}}}})};
  map.routing.routes.switches = {Guid{routes}};
  return std::make_shared<const Map>(std::move(map));
}

TEST(CustodyTest, ActsAloneOnlyBesideTheMasterOnceTheLeaseHasHadItsChance) {
  CommitState custody;
  custody.Lead(MapOf(1, 1));
  EXPECT_FALSE(custody.MayActAlone(kStart));
  custody.SetBesideMaster(true, kStart);
  EXPECT_TRUE(custody.MayActAlone(kStart));
  custody.StepDown();
  EXPECT_FALSE(custody.MayActAlone(kStart + CommitState::kGrace - 1ms));
  EXPECT_TRUE(custody.MayActAlone(kStart + CommitState::kGrace));
}

TEST(CustodyTest, ProvisionalRoutesStayTheBaseUntilACommitAdoptsThem) {
  CommitState custody;
  ASSERT_TRUE(custody.Follow(MapOf(3, 1)));
  EXPECT_FALSE(custody.Follow(MapOf(2, 1)));
  custody.SetBesideMaster(true, kStart);
  custody.ActAlone(*MapOf(9, 2));
  EXPECT_EQ(*custody.base(), *MapOf(3, 2));
  EXPECT_FALSE(custody.Follow(MapOf(4, 3)));
  custody.Lead(MapOf(5, 4));
  EXPECT_EQ(*custody.base(), *MapOf(5, 2));
  EXPECT_TRUE(custody.is_provisional());
  custody.Commit(MapOf(6, 2));
  EXPECT_FALSE(custody.is_provisional());
}

TEST(CustodyTest, RoutesKeepThePolicyThatTheyWereMadeForSoThatARepairSeesANewDrain) {
  CommitState custody;
  custody.SetBesideMaster(true, kStart);
  custody.Commit(MapOf(2, 2));
  Map drained = *MapOf(3, 3);
  drained.policy.drained_nodes = {Guid{9}};
  custody.Lead(std::make_shared<const Map>(drained));
  EXPECT_EQ(custody.base()->policy, Policy());
  EXPECT_EQ(custody.committed()->policy, drained.policy);
}

TEST(CustodyTest, WhatWasCommittedButNeverInstalledIsNoBase) {
  CommitState custody;
  custody.SetBesideMaster(true, kStart);
  custody.Lead(MapOf(1, 1));
  custody.Commit(MapOf(2, 2));
  custody.Lead(MapOf(3, 2));
  EXPECT_FALSE(custody.is_provisional());
  custody.Lead(MapOf(4, 3));
  EXPECT_EQ(*custody.base(), *MapOf(4, 2));
}

TEST(CustodyTest, ARepairWhoseCommitLandedAfterAllNeedsNoOther) {
  CommitState custody;
  custody.SetBesideMaster(true, kStart);
  custody.Lead(MapOf(1, 1));
  custody.ActAlone(*MapOf(2, 2));
  custody.Lead(MapOf(2, 2));
  EXPECT_FALSE(custody.is_provisional());
}

TEST(CustodyTest, ProvisionalRoutesEndWithTheirMaster) {
  CommitState custody;
  custody.SetBesideMaster(true, kStart);
  custody.ActAlone(*MapOf(0, 2));
  custody.SetBesideMaster(false, kStart);
  custody.Lead(MapOf(1, 1));
  EXPECT_EQ(*custody.base(), *MapOf(1, 1));
}

TEST(GatheringTest, PostponingEnds) {
  Debouncer gathering;
  EXPECT_FALSE(gathering.Postpone(kStart));
  gathering.Add(1, kStart);
  EXPECT_TRUE(gathering.Postpone(kStart + 20ms));
  EXPECT_EQ(gathering.due(), kStart + 1020ms);
  EXPECT_FALSE(gathering.Postpone(kStart + Debouncer::kLongestWait));
}

TEST(GatheringTest, ALoneChangeIsQuickAndACrowdWaitsForQuiet) {
  Debouncer gathering;
  Instant now = kStart;
  EXPECT_EQ(gathering.due(), tree::kNoTime);
  gathering.Add(1, now);
  EXPECT_EQ(gathering.due(), now + 20ms);
  gathering.Add(1000, now);
  EXPECT_EQ(gathering.due(), now + 2020ms);
  for (int i = 0; i < 14; ++i) gathering.Add(100, now += 1s);
  EXPECT_EQ(gathering.due(), kStart + Debouncer::kLongestWait);
  gathering.Clear();
  EXPECT_EQ(gathering.due(), tree::kNoTime);
  gathering.Add(1, now += 40s);
  EXPECT_EQ(gathering.due(), now + 20ms);
}

}  // namespace
}  // namespace mapperd::test
