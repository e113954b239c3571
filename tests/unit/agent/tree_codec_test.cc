#include "mapperd/agent/tree_codec.h"

#include <random>

#include "gmock/gmock.h"
#include "tools/sim/credentials.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

Problem NoMaster() {
  return {ProblemKind::kNoMaster,
          "no master",
          {{Problem::Subject::Type::kPort, "leaf1", {Guid{7}, PortNum{3}}}}};
}

class TreeCodecTest : public testing::Test {
 protected:
  std::shared_ptr<const CommitNotice> NoticeBy(const Credential& signer) const {
    return Sign(CommitNotice{.record = {.epoch = Epoch{7}, .at = Time(5s), .cause = "link down"},
                             .digest = {1, 2, 3},
                             .confirmed_at = Time(9s),
                             .installed = true,
                             .problems = {NoMaster()}},
                &signer);
  }
  template <typename Kind>
  Kind Pass(const Message& message) {
    return std::get<Kind>(std::get<Message>(in_.Decode(out_.Encode(message), *agent_).value()));
  }
  absl::Status StatusOf(const Message& message) const {
    return TreeCodec().Decode(TreeCodec().Encode(message), *agent_).status();
  }

  ScratchDir scratch_;
  Credentials credentials_{scratch_.path()};
  std::shared_ptr<const Credential> head_ = OpenKeyring(credentials_.Candidate("head1"))->current();
  std::shared_ptr<const Credential> agent_ = OpenKeyring(credentials_.Agent())->current();
  TreeCodec out_;
  TreeCodec in_;
};

TEST_F(TreeCodecTest, ANoticeNamesItsSignerWhoseCertificateIsSentOnce) {
  const Activate message{NoticeBy(*head_)};
  const std::size_t first = TreeCodec().Encode(message).size();
  Pass<Activate>(message);
  EXPECT_LE(out_.Encode(message).size(), first - head_->signer().size() - sizeof(Digest));
  const CommitNotice notice = *Pass<Activate>(message).notice;
  EXPECT_EQ(notice.record, message.notice->record);
  EXPECT_EQ(notice.digest, message.notice->digest);
  EXPECT_EQ(notice.confirmed_at, Time(9s));
  EXPECT_THAT(notice.problems, testing::ElementsAre(NoMaster()));
  EXPECT_EQ(notice.coordinator, "head1");
  EXPECT_EQ(DecodeCommitProof(EncodeCommitProof(notice), agent_.get()).value()->record.epoch,
            Epoch{7});
}

TEST_F(TreeCodecTest, AcceptsOnlyWhatACandidateHasSigned) {
  EXPECT_TRUE(absl::IsPermissionDenied(StatusOf(Activate{NoticeBy(*agent_)})));
  CommitNotice altered = *NoticeBy(*head_);
  altered.signed_message.body[4] ^= 1;
  EXPECT_TRUE(
      absl::IsPermissionDenied(StatusOf(Activate{std::make_shared<CommitNotice>(altered)})));
  // A proposal is signed too, but says nothing of a commit.
  const CommitNotice proposed{.signed_message =
                                  Sign(Proposal{Epoch{8}}, head_.get())->signed_message};
  EXPECT_FALSE(StatusOf(Activate{std::make_shared<CommitNotice>(proposed)}).ok());
  EXPECT_FALSE(
      DecodeCommitProof(EncodeCommitProof(*Sign(CommitNotice(), nullptr)), agent_.get()).ok());
}

TEST_F(TreeCodecTest, ANodeForwardsFieldsThatItDoesNotKnow) {
  CommitNotice newer = *NoticeBy(*head_);
  newer.signed_message.body += "\xf8\x07\x01";  // Field 127.
  newer.signed_message.signature = head_->Sign(newer.signed_message.body);
  const Activate relayed = Pass<Activate>(Activate{std::make_shared<CommitNotice>(newer)});
  EXPECT_EQ(Pass<Activate>(relayed).notice->signed_message.body, newer.signed_message.body);
  EXPECT_TRUE(std::holds_alternative<std::monostate>(in_.Decode("\xf8\x07\x01", *agent_).value()));
}

TEST_F(TreeCodecTest, APeerCanPointOnlyToAnIpAddress) {
  EXPECT_EQ(Pass<Redirect>(Redirect{"[::1]:7473"}).address, "[::1]:7473");
  for (const char* address : {"unix:1", "unix:/run/x", "head1:7473", "127.0.0.1", ""}) {
    EXPECT_FALSE(StatusOf(Redirect{address}).ok()) << address;
  }
  EXPECT_THAT(
      Pass<SubtreeReport>(SubtreeReport{.children = {"localhost:1", "127.0.0.2:1"}}).children,
      testing::ElementsAre("127.0.0.2:1"));
}

TEST_F(TreeCodecTest, DamagedMessagesNeverYieldAnotherNotice) {
  constexpr int kSeed = 4;
  std::mt19937 random(kSeed);
  const Activate message{NoticeBy(*head_)};
  const std::string whole = TreeCodec().Encode(message);
  int refused = 0;
  for (int i = 0; i < 500; ++i) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    const absl::StatusOr<Received> received = TreeCodec().Decode(bytes, *agent_);
    refused += !received.ok();
    const auto* activate =
        std::get_if<Activate>(received.ok() ? std::get_if<Message>(&*received) : nullptr);
    EXPECT_TRUE(!activate ||
                activate->notice->signed_message.body == message.notice->signed_message.body)
        << "seed " << kSeed << ", case " << i;
  }
  EXPECT_GT(refused, 450);
}

}  // namespace
}  // namespace mapperd::test
