// PeerClient and PeerServer, with the connections and the time under the test's control.
#include "common/requests/message.h"
#include "gmock/gmock.h"
#include "mapperd/peers/peer_server.h"

namespace mapperd::peers {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class PeerClientServerTest : public testing::Test {
 protected:
  std::vector<std::string> TakeActions() { return std::exchange(actions_, {}); }
  Clock::time_point Pass(Clock::duration time = {}) { return client_.Tick(now_ += time); }
  void Ask() {
    client_.Ask(
        "?", [this](const auto& reply) { results_.push_back(reply.status().ToString()); }, now_);
    Pass();
  }
  void Open(int connection, const char* cluster = "beta") {
    client_.OnOpen(ConnectionId(connection), {cluster});
    Pass();
  }
  void Answer(int connection, requests::Code code = requests::Code::kOk) {
    client_.OnMessage(ConnectionId(connection), Encode(requests::Reply{code, "so"}));
    Pass();
  }

  std::vector<std::string> actions_, results_;
  int dials_ = 0;
  Clock::time_point now_{1h};
  const PeerTransport transport_{[this](const std::string& address) {
                                   actions_.push_back("dial " + address);
                                   return ConnectionId(++dials_);
                                 },
                                 [this](ConnectionId connection, const std::string&) {
                                   actions_.push_back("send " + std::to_string(Raw(connection)));
                                 },
                                 [this](ConnectionId connection) {
                                   actions_.push_back("close " + std::to_string(Raw(connection)));
                                 }};
  PeerClient client_{{"beta", {"b1", "b2"}}, transport_};
  PeerServer server_{transport_,
                     [this](ConnectionId, const std::string& origin, const std::string&) {
                       actions_.push_back("serve " + origin);
                     }};
};

TEST_F(PeerClientServerTest, ASilentCandidateCostsOneHedgeDelay) {
  Ask();
  EXPECT_EQ(Pass(), now_ + PeerClient::kHedgeDelay);
  Pass(PeerClient::kHedgeDelay);
  Open(2);
  Answer(2);
  EXPECT_THAT(TakeActions(), ElementsAre("dial b1", "dial b2", "send 2", "close 1"));
  Ask();
  Answer(2);
  EXPECT_EQ(Pass(PeerClient::kReuseTime), kNever);
  Ask();
  EXPECT_THAT(TakeActions(), ElementsAre("send 2", "close 2", "dial b2"));
  EXPECT_THAT(results_, ElementsAre("OK", "OK"));
}

TEST_F(PeerClientServerTest, ACandidateWithNoCoordinatorIsPassedOver) {
  Ask();
  Open(1);
  Answer(1, requests::Code::kUnavailable);
  Open(2);
  Answer(2);
  EXPECT_THAT(results_, ElementsAre("OK"));
}

TEST_F(PeerClientServerTest, AnotherPeerAtTheAddressIsToldNothing) {
  Ask();
  Open(1, "gamma");
  client_.OnClose(ConnectionId{2}, absl::UnavailableError("no connection"));
  EXPECT_EQ(Pass(), kNever);
  EXPECT_THAT(TakeActions(), ElementsAre("dial b1", "close 1", "dial b2", "close 2"));
  EXPECT_THAT(results_,
              ElementsAre("PERMISSION_DENIED: peer beta at b1: that is a candidate of peer gamma"));
  EXPECT_FALSE(client_.last_status().ok());
}

TEST_F(PeerClientServerTest, AStoppedPeerHoldsFewConnectionsAndNoRequestForLong) {
  for (std::size_t i = 0; i <= PeerClient::kMaxRequests; ++i) Ask();
  EXPECT_THAT(std::exchange(results_, {}), ElementsAre(HasSubstr("RESOURCE_EXHAUSTED")));
  Pass(PeerClient::kHedgeDelay);
  EXPECT_THAT(TakeActions(), SizeIs(2 * PeerClient::kMaxInFlight));
  EXPECT_EQ(Pass(PeerClient::kTimeout), kNever);
  EXPECT_THAT(TakeActions(),
              testing::AllOf(SizeIs(2 * PeerClient::kMaxInFlight), Each(HasSubstr("close"))));
  EXPECT_THAT(results_,
              testing::AllOf(SizeIs(PeerClient::kMaxRequests), Each(HasSubstr("does not answer"))));
}

TEST_F(PeerClientServerTest, EachPeerIsHeldToItsShare) {
  for (std::size_t i = 1; i <= PeerServer::kMaxConnectionsPerPeer; ++i)
    server_.OnOpen(ConnectionId{i}, {"beta"}, now_);
  server_.OnOpen(ConnectionId{98}, {"gamma"}, now_ + 1s);
  EXPECT_THAT(TakeActions(), IsEmpty());
  server_.OnOpen(ConnectionId{99}, {"beta"}, now_);
  server_.OnMessage(ConnectionId{99}, "?");
  EXPECT_THAT(TakeActions(), ElementsAre("send 99", "close 99"));

  server_.OnMessage(ConnectionId{1}, "?");
  server_.Reply(ConnectionId{1}, "!");
  server_.OnMessage(ConnectionId{1}, "?");
  server_.OnMessage(ConnectionId{1}, "out of turn");
  server_.Reply(ConnectionId{1}, "late");
  EXPECT_THAT(TakeActions(), ElementsAre("serve beta", "send 1", "serve beta", "close 1"));
  server_.OnMessage(ConnectionId{2}, std::string(PeerServer::kMaxRequestBytes + 1, '?'));
  server_.Reply(ConnectionId{3}, std::string(PeerServer::kMaxReplyBytes, '!'));
  EXPECT_THAT(TakeActions(), ElementsAre("close 2", "send 3", "close 3"));

  EXPECT_EQ(server_.Tick(now_ + PeerServer::kMaxConnectionAge),
            now_ + PeerServer::kMaxConnectionAge + 1s);
  EXPECT_THAT(TakeActions(), SizeIs(PeerServer::kMaxConnectionsPerPeer - 3));
  EXPECT_EQ(server_.Tick(now_ + 1min), kNever);
}

}  // namespace
}  // namespace mapperd::peers
