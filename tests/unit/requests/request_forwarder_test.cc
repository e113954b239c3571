#include "mapperd/requests/request_forwarder.h"

#include "gmock/gmock.h"
#include "tools/sim/credentials.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using requests::RequestForwarder;
using enum ForwardedRequest::Kind;

class RequestForwarderTest : public testing::Test {
 protected:
  // Returns how many of them are admitted.
  std::size_t Send(int count, ForwardedRequest::Kind kind, const std::string& account) {
    const std::size_t before = in_progress_.size();
    for (int i = 0; i < count; ++i) {
      forwarder_.OnChildRequest(ConnectionId{1}, Role::kAgent, {1, kind, "", account}, now_);
    }
    return in_progress_.size() - before;
  }
  void AnswerAll(const std::string& response) {
    for (const RequestForwarder::Done& done : std::exchange(in_progress_, {})) done(response);
  }

  Instant now_;
  std::size_t sent_bytes_ = 0;
  std::vector<RequestForwarder::Done> in_progress_;
  EventLoop loop_;
  RequestForwarder forwarder_{
      loop_, [this](ConnectionId, const std::string& bytes) { sent_bytes_ += bytes.size(); },
      [this](const ForwardedRequest&, RequestForwarder::Done done) {
        in_progress_.push_back(std::move(done));
      }};
};

TEST_F(RequestForwarderTest, NoUserAndNoPeerTakesTheOthersWayUp) {
  EXPECT_EQ(Send(100, kForPeer, "ann"), 32);
  for (int user = 0; user < 20; ++user) Send(32, kForPeer, std::to_string(user));
  EXPECT_EQ(in_progress_.size(), 512);
  EXPECT_EQ(Send(100, kRequest, "ann"), 32);
  EXPECT_EQ(Send(1, kRequest, "bob"), 1);
  EXPECT_EQ(Send(100, kNodes, ""), 8);
  AnswerAll("");
  EXPECT_EQ(Send(100, kForPeer, "ann"), 32);
}

TEST_F(RequestForwarderTest, LargeRepliesDoNotFloodAChild) {
  const std::string large(3 << 20, 'x');
  Send(10, kRequest, "ann");
  AnswerAll(large);
  EXPECT_EQ(sent_bytes_ / large.size(), 3);
  now_ += 1s;
  Send(1, kRequest, "ann");
  AnswerAll(large);
  EXPECT_EQ(sent_bytes_ / large.size(), 4);
}

TEST_F(RequestForwarderTest, ARequestGoesUpOnlyWithTheRightToItAndFailsWithTheParent) {
  const ScratchDir scratch;
  const auto agent = OpenKeyring(Credentials(scratch.path()).Agent())->current();
  const ConnectionId parent{1};
  const ConnectionId child{2};
  std::vector<std::pair<ConnectionId, Received>> sent;
  RequestForwarder forwarder(
      loop_,
      [&](ConnectionId connection, const std::string& bytes) {
        sent.emplace_back(connection, TreeCodec().Decode(bytes, *agent).value());
      },
      [&](const ForwardedRequest& request, const RequestForwarder::Done& done) {
        forwarder.SendToParent(request, done);
      });
  const auto last_reply = [&] { return std::get<ForwardedReply>(sent.back().second); };
  forwarder.SetParent(parent);

  forwarder.OnChildRequest(child, Role::kAgent, {5, kApply}, {});
  EXPECT_TRUE(absl::IsPermissionDenied(last_reply().response.status()));

  forwarder.OnChildRequest(child, Role::kAgent, {6, kNodes}, {});
  EXPECT_EQ(sent.back().first, parent);
  forwarder.OnParentReply(
      {std::get<ForwardedRequest>(sent.back().second).number, std::string("all well")});
  EXPECT_EQ(sent.back().first, child);
  EXPECT_EQ(last_reply().number, 6U);
  EXPECT_EQ(last_reply().response.value(), "all well");

  forwarder.OnChildRequest(child, Role::kCandidate, {7, kApply}, {});
  forwarder.SetParent(std::nullopt);
  EXPECT_THAT(std::string(last_reply().response.status().message()),
              testing::HasSubstr("may still happen"));
}

}  // namespace
}  // namespace mapperd::test
