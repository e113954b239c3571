// How the coordinator's problems reach the other nodes, also between different releases.
#include "gmock/gmock.h"
#include "mapperd/agent/leader_publisher.h"
#include "mapperd/agent/tree_codec.h"
#include "mapperd/agent/tree_status.h"
#include "proto/tree.pb.h"

namespace mapperd {
namespace {

using testing::ElementsAre;
using testing::Field;
using enum ProblemKind;
using Payload = v1::tree::SignedPayload;

std::vector<Problem> Decode(const Payload::CommitNotice& notice) {
  Payload payload;
  payload.set_digest(std::string(sizeof(Digest), 'd'));
  *payload.mutable_commit_notice() = notice;
  v1::tree::SignedMessage proof;
  proof.set_body(payload.SerializeAsString());
  return DecodeCommitProof(proof.SerializeAsString(), nullptr).value()->problems;
}

TEST(NoticeProblemsTest, TheMostSevereAreSentFirst) {
  const std::vector<Problem> sent =
      ProblemsForNotice({{kInventoryFailed, "a"},
                         {kEtcdUnavailable, "b"},
                         {kStoreFailed, "c"},
                         {kNoMajority, "d"},
                         {kAdaptiveRouting, "e", std::vector<Problem::Subject>(500)}});
  const auto is = [](ProblemKind kind) { return Field(&Problem::kind, kind); };
  ASSERT_THAT(sent, ElementsAre(is(kAdaptiveRouting), is(kInventoryFailed), is(kEtcdUnavailable),
                                is(kStoreFailed)));
  EXPECT_EQ(sent[0].subjects.size(), 8);
}

TEST(NoticeProblemsTest, AnOlderAgentStillFindsTheMessages) {
  Payload payload;
  ASSERT_TRUE(payload.ParseFromString(
      Sign(CommitNotice{.problems = {{kNoMaster, "no master"}}}, nullptr)->signed_message.body));
  EXPECT_THAT(payload.commit_notice().problems(), ElementsAre("no master"));
}

TEST(NoticeProblemsTest, AnOlderCoordinatorsMessageIsShownAndNotParsed) {
  Payload::CommitNotice notice;
  notice.add_problems("no subnet manager is master");
  EXPECT_THAT(Decode(notice), ElementsAre(Problem(kOther, "no subnet manager is master")));
}

TEST(NoticeProblemsTest, AnUnknownKindKeepsItsMessageSeverityAndKnownSubjects) {
  Payload::CommitNotice notice;
  notice.add_problems("a switch is too hot");
  v1::Problem& details = *notice.add_problem_details();
  details.set_kind("overheating");
  details.set_severity(v1::Problem::CRITICAL);
  details.add_subjects()->set_type(static_cast<v1::Problem::Subject::Type>(99));
  details.add_subjects()->set_name("leaf1");
  notice.add_problem_details();  // It has no message, and is ignored.

  Problem want(kOther, "a switch is too hot", {{Problem::Subject::Type::kNode, "leaf1"}});
  want.severity = Problem::Severity::kCritical;
  EXPECT_THAT(Decode(notice), ElementsAre(want));
}

TEST(NoticeProblemsTest, AnAgentShowsTheKindAndNamesTheCoordinator) {
  StatusRegistry registry({});
  TreeStatus(registry, "node1")
      .ShowCommitNotice({.problems = {{kNoMaster, "no master"}}, .coordinator = "head1"}, true);
  EXPECT_THAT(registry.Read().problems,
              ElementsAre(Problem(kNoMaster, "on head1, no master",
                                  {{Problem::Subject::Type::kHost, "head1"}})));
}

}  // namespace
}  // namespace mapperd
