// The two sides of the embassy, with the links and the time in the test's hands.
#include "common/requests/message.h"
#include "gmock/gmock.h"
#include "mapperd/peers/consul.h"

namespace mapperd::peers {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class EmbassyTest : public testing::Test {
 protected:
  std::vector<std::string> Deeds() { return std::exchange(deeds_, {}); }
  Clock::time_point Pass(Clock::duration time = {}) { return envoy_.Tick(now_ += time); }
  void Ask() {
    envoy_.Ask(
        "?", [this](const auto& reply) { ends_.push_back(reply.status().ToString()); }, now_);
    Pass();
  }
  void Open(int link, const char* cluster = "beta") {
    envoy_.OnOpen(ConnectionId(link), {cluster});
    Pass();
  }
  void Answer(int link, requests::Code code = requests::Code::kOk) {
    envoy_.OnMessage(ConnectionId(link), Encode(requests::Reply{code, "so"}));
    Pass();
  }

  std::vector<std::string> deeds_, ends_;
  int dials_ = 0;
  Clock::time_point now_{1h};
  const Line line_{
      [this](const std::string& address) {
        deeds_.push_back("dial " + address);
        return ConnectionId(++dials_);
      },
      [this](ConnectionId link, const std::string&) {
        deeds_.push_back("send " + std::to_string(Raw(link)));
      },
      [this](ConnectionId link) { deeds_.push_back("close " + std::to_string(Raw(link))); }};
  Envoy envoy_{{"beta", {"b1", "b2"}}, line_};
  Consul consul_{line_, [this](ConnectionId, const std::string& origin, const std::string&) {
                   deeds_.push_back("serve " + origin);
                 }};
};

TEST_F(EmbassyTest, ASilentCandidateCostsOneHeadStart) {
  Ask();
  EXPECT_EQ(Pass(), now_ + Envoy::kHeadStart);
  Pass(Envoy::kHeadStart);
  Open(2);
  Answer(2);
  EXPECT_THAT(Deeds(), ElementsAre("dial b1", "dial b2", "send 2", "close 1"));
  Ask();
  Answer(2);
  EXPECT_EQ(Pass(Envoy::kReuse), kNever);
  Ask();
  EXPECT_THAT(Deeds(), ElementsAre("send 2", "close 2", "dial b2"));
  EXPECT_THAT(ends_, ElementsAre("OK", "OK"));
}

TEST_F(EmbassyTest, ACandidateWithNoCoordinatorIsPassedOver) {
  Ask();
  Open(1);
  Answer(1, requests::Code::kUnavailable);
  Open(2);
  Answer(2);
  EXPECT_THAT(ends_, ElementsAre("OK"));
}

TEST_F(EmbassyTest, AnotherPeerAtTheAddressIsToldNothing) {
  Ask();
  Open(1, "gamma");
  envoy_.OnClose(ConnectionId{2}, absl::UnavailableError("no connection"));
  EXPECT_EQ(Pass(), kNever);
  EXPECT_THAT(Deeds(), ElementsAre("dial b1", "close 1", "dial b2", "close 2"));
  EXPECT_THAT(ends_,
              ElementsAre("PERMISSION_DENIED: peer beta at b1: that is a candidate of peer gamma"));
  EXPECT_FALSE(envoy_.trouble().ok());
}

TEST_F(EmbassyTest, AStoppedPeerHoldsFewLinksAndNoRequestForLong) {
  for (std::size_t i = 0; i <= Envoy::kMostRequests; ++i) Ask();
  EXPECT_THAT(std::exchange(ends_, {}), ElementsAre(HasSubstr("RESOURCE_EXHAUSTED")));
  Pass(Envoy::kHeadStart);
  EXPECT_THAT(Deeds(), SizeIs(2 * Envoy::kMostUnderWay));
  EXPECT_EQ(Pass(Envoy::kPatience), kNever);
  EXPECT_THAT(Deeds(), testing::AllOf(SizeIs(2 * Envoy::kMostUnderWay), Each(HasSubstr("close"))));
  EXPECT_THAT(ends_,
              testing::AllOf(SizeIs(Envoy::kMostRequests), Each(HasSubstr("does not answer"))));
}

TEST_F(EmbassyTest, EachPeerIsHeldToItsShare) {
  for (std::size_t i = 1; i <= Consul::kMostLinks; ++i)
    consul_.OnOpen(ConnectionId{i}, {"beta"}, now_);
  consul_.OnOpen(ConnectionId{98}, {"gamma"}, now_ + 1s);
  EXPECT_THAT(Deeds(), IsEmpty());
  consul_.OnOpen(ConnectionId{99}, {"beta"}, now_);
  consul_.OnMessage(ConnectionId{99}, "?");
  EXPECT_THAT(Deeds(), ElementsAre("send 99", "close 99"));

  consul_.OnMessage(ConnectionId{1}, "?");
  consul_.Reply(ConnectionId{1}, "!");
  consul_.OnMessage(ConnectionId{1}, "?");
  consul_.OnMessage(ConnectionId{1}, "out of turn");
  consul_.Reply(ConnectionId{1}, "late");
  EXPECT_THAT(Deeds(), ElementsAre("serve beta", "send 1", "serve beta", "close 1"));
  consul_.OnMessage(ConnectionId{2}, std::string(Consul::kMostRequestBytes + 1, '?'));
  consul_.Reply(ConnectionId{3}, std::string(Consul::kMostReplyBytes, '!'));
  EXPECT_THAT(Deeds(), ElementsAre("close 2", "send 3", "close 3"));

  EXPECT_EQ(consul_.Tick(now_ + Consul::kLongestLink), now_ + Consul::kLongestLink + 1s);
  EXPECT_THAT(Deeds(), SizeIs(Consul::kMostLinks - 3));
  EXPECT_EQ(consul_.Tick(now_ + 1min), kNever);
}

}  // namespace
}  // namespace mapperd::peers
