#include "common/rpc/connections.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <openssl/x509.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <future>

#include "common/rpc/tcp_acceptor.h"
#include "common/trust/openssl.h"
#include "common/trust/pem.h"
#include "tests/unit/rpc/node.h"
#include "tools/sim/files.h"

namespace mapperd {
namespace {

using test::LinkedNode;
using test::WaitUntil;
using ::testing::AllOf;
using ::testing::HasSubstr;

int OpenSockets() {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    count += std::filesystem::read_symlink(entry, gone).string().starts_with("socket:");
  }
  return count;
}

Descriptor NewSocket() { return Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

Descriptor Connect(const LinkedNode& node, Descriptor socket = NewSocket()) {
  const sockaddr_in address = {AF_INET, htons(node.links->port()), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return socket;
}

bool IsHungUpOn(const Descriptor& socket) {
  pollfd watched = {socket.get(), POLLRDHUP};
  return poll(&watched, 1, 0) == 1;
}

class LinksTest : public ::testing::Test {
 protected:
  void Replace(LinkedNode& node, const std::filesystem::path& file,
               const std::filesystem::path& next) {
    std::filesystem::rename(next, file);
    ASSERT_EQ(node.keyring->Refresh(), absl::OkStatus());
  }

  void ExpectToWork(LinkedNode::Ends link) {
    agent_.Send(link.dialer, "up");
    EXPECT_EQ(head_.messages.Next(), std::pair(link.listener, std::string("up")));
    head_.Send(link.listener, "down");
    EXPECT_EQ(agent_.messages.Next(), std::pair(link.dialer, std::string("down")));
  }

  const test::ScratchDir scratch_;
  test::Credentials cluster_{scratch_.path()};
  const std::filesystem::path head_file_ = cluster_.Candidate("head1");
  const std::filesystem::path agent_file_ = cluster_.Agent();
  LinkedNode head_{head_file_};
  LinkedNode agent_{agent_file_};
};

TEST_F(LinksTest, EachEndLearnsTheOther) {
  const ConnectionId link = agent_.links->Dial(head_.address());
  const auto [dialed, head] = agent_.opened.Next();
  EXPECT_EQ(dialed, link);
  EXPECT_EQ(head.identity.name, "head1");
  EXPECT_EQ(head.identity.role, Role::kCandidate);
  EXPECT_EQ(head.host, "127.0.0.1");
  EXPECT_FALSE(head.dialed_us);
  const Connections::Peer agent = head_.opened.Next().second;
  EXPECT_EQ(agent.identity.role, Role::kAgent);
  EXPECT_EQ(agent.host, "127.0.0.1");
  EXPECT_TRUE(agent.dialed_us);
}

TEST_F(LinksTest, APeersHostCanBeDialed) {
  for (const auto& [listen, dial, host] :
       {std::tuple("[::ffff:127.0.0.1]:0", "127.0.0.1", "127.0.0.1"),
        std::tuple("127.0.0.1:0", "localhost", "127.0.0.1"),
        std::tuple("[::1]:0", "[::1]", "[::1]")}) {
    if (listen[0] == '[' && !Gate::Open(listen, [](Descriptor) {}).ok()) continue;  // No IPv6.
    LinkedNode node(head_file_, listen);
    agent_.links->Dial(dial + (':' + std::to_string(node.links->port())));
    EXPECT_EQ(agent_.opened.Next().second.host, host);
    EXPECT_EQ(node.opened.Next().second.host, host);
  }
}

TEST_F(LinksTest, MessagesOfAnySizeArriveInOrder) {
  const std::vector<std::string> sent = {
      "first", "", std::string(Connections::kMaxBytesFromDialer, 'x'), std::string("\0\xff", 2)};
  const ConnectionId link = agent_.links->Dial(head_.address());
  for (const std::string& message : sent) agent_.Send(link, message);
  for (const std::string& message : sent) EXPECT_TRUE(head_.messages.Next().second == message);
  const std::string large(5 * Connections::kMaxBytesFromDialer, 'y');
  head_.Send(head_.opened.Next().first, large);
  EXPECT_TRUE(agent_.messages.Next().second == large);
}

TEST_F(LinksTest, CloseSendsWhatWaitsAndEndsTheConnection) {
  const int sockets = OpenSockets();
  const ConnectionId brief = agent_.links->Dial(head_.address());
  agent_.Send(brief, "question");
  agent_.links->Close(brief);
  EXPECT_EQ(head_.messages.Next().second, "question");
  EXPECT_EQ(head_.closed.Next().first, head_.opened.Next().first);
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() == sockets; }));

  LinkedNode asker(agent_file_);
  const auto link = asker.LinkTo(head_);
  for (int i = 0; i < 100; ++i) head_.Send(link.listener, std::to_string(i));
  head_.links->Close(link.listener);
  head_.Send(link.listener, "too late");
  for (int i = 0; i < 100; ++i) EXPECT_EQ(asker.messages.Next().second, std::to_string(i));
  EXPECT_THAT(asker.closed.Next().second.ToString(), HasSubstr("the peer closed the link"));
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() == sockets + 1; }));
  EXPECT_TRUE(asker.messages.empty() && head_.closed.empty() && agent_.closed.empty());
}

TEST_F(LinksTest, EitherEndHearsOfTheOthersEnd) {
  LinkedNode passing(agent_file_);
  const auto up = passing.LinkTo(head_);
  const auto down = agent_.LinkTo(passing);
  const std::string address = passing.address();
  passing.links.reset();
  EXPECT_EQ(head_.closed.Next().first, up.listener);
  EXPECT_EQ(agent_.closed.Next().first, down.dialer);
  EXPECT_TRUE(passing.closed.empty());

  agent_.links->Dial(address);
  EXPECT_THAT(agent_.closed.Next().second.ToString(), HasSubstr("Connection refused"));
  LinkedNode again(agent_file_, address);
  agent_.LinkTo(again);
}

TEST_F(LinksTest, AnAddressInUseIsNamed) {
  EXPECT_THAT(Connections::Start(head_.address(), *head_.keyring, {}).status().ToString(),
              HasSubstr("cannot listen on " + head_.address() + ": Address already in use"));
}

TEST_F(LinksTest, TheEnvironmentNamesNoProxyForUs) {
  LinkedNode proxy(head_file_);
  setenv("no_grpc_proxy", "none", 1);
  setenv("grpc_proxy", ("http://" + proxy.address()).c_str(), 1);
  ExpectToWork(agent_.LinkTo(head_));
  unsetenv("grpc_proxy");
}

TEST_F(LinksTest, BothSidesOfARefusalLearnTheCause) {
  LinkedNode twin(test::Credentials(scratch_.path()).Candidate("head1"));
  EXPECT_THAT(twin.FailToLinkTo(head_), HasSubstr("unknown authority"));
  EXPECT_THAT(head_.refusals.Next().second,
              AllOf(HasSubstr("127.0.0.1 PERMISSION_DENIED"), HasSubstr("unknown authority")));

  LinkedNode old(cluster_.Agent(test::kInThePast));
  const std::string cause = ": the agents' credential expired on 2001-01-01";
  EXPECT_THAT(old.FailToLinkTo(head_), HasSubstr("the peer refuses us" + cause));
  EXPECT_THAT(head_.refusals.Next().second, HasSubstr("we refuse the peer" + cause));
  EXPECT_THAT(head_.FailToLinkTo(old), HasSubstr("we refuse the peer" + cause));
  EXPECT_THAT(old.refusals.Next().second, HasSubstr("the peer refuses us" + cause));
  for (LinkedNode* node : {&twin, &old, &head_}) {
    EXPECT_TRUE(node->opened.empty() && node->messages.empty());
  }

  head_.trusts_clock = false;
  old.LinkTo(head_);
  head_.LinkTo(old);
}

// Shows a true certificate, with a key whose public half fits it and whose secret half does not.
class Impostor final : public Keyring, public Credential {
 public:
  explicit Impostor(std::shared_ptr<const Credential> real)
      : real_(std::move(real)), tls_(real_->tls()) {
    std::string der = openssl::ToDer(ParsePem("", tls_.key)->keys[0].get(), i2d_PrivateKey);
    der[20] ^= 1;  // Bytes 7 to 38 are the secret.
    tls_.key = FormatPem("EC PRIVATE KEY", der);
  }

  std::shared_ptr<const Credential> current() const override { return {real_, this}; }
  absl::Status Refresh() override { return absl::OkStatus(); }
  const Identity& identity() const override { return real_->identity(); }
  const Tls& tls() const override { return tls_; }
  const std::string& signer() const override { return real_->signer(); }
  std::string Sign(std::string_view) const override { return ""; }
  absl::StatusOr<Identity> CheckPeer(std::string_view, std::optional<Time>) const override {
    return identity();
  }
  absl::StatusOr<Identity> CheckSignature(std::string_view, std::string_view,
                                          std::string_view) const override {
    return identity();
  }

 private:
  std::shared_ptr<const Credential> real_;
  Tls tls_;
};

TEST_F(LinksTest, ACertificateIsWorthNothingWithoutItsKey) {
  LinkedNode impostor(std::make_unique<Impostor>(head_.keyring->current()), "127.0.0.1:0");
  EXPECT_THAT(agent_.FailToLinkTo(impostor), HasSubstr("bad signature"));
  EXPECT_THAT(impostor.FailToLinkTo(agent_), HasSubstr("UNAVAILABLE"));
  EXPECT_TRUE(agent_.opened.empty() && agent_.messages.empty() && impostor.messages.empty());
}

TEST_F(LinksTest, ANodeThatDistrustsItsClockJoins) {
  head_.trusts_clock = agent_.trusts_clock = false;
  if (const char* year = std::getenv("FAKETIME")) {
    ASSERT_EQ(FormatDate(WallTime()).substr(0, 4), std::string(year + 1, 4));
  }
  ExpectToWork(agent_.LinkTo(head_));
}

#ifndef __SANITIZE_ADDRESS__  // Which must be the first library to be loaded.
TEST(WrongClockTest, NodesJoinIn1970AndIn2099) {
  for (const char* date : {"@1970-01-02 00:00:00", "@2099-06-01 00:00:00"}) {
    const auto output = test::OutputOf(
        {{"faketime", "-m", "--exclude-monotonic", "-f", date,
          std::filesystem::read_symlink("/proc/self/exe"), "--gtest_filter=*DistrustsItsClock*"}});
    ASSERT_EQ(output.status(), absl::OkStatus()) << date;
    EXPECT_THAT(*output, HasSubstr("PASSED  ] 1 test"));
  }
}
#endif

TEST_F(LinksTest, NewLinksShowARenewedCredentialAndOldOnesStay) {
  const auto before = agent_.LinkTo(head_);
  Replace(head_, head_file_, cluster_.Candidate("renamed"));
  agent_.links->Dial(head_.address());
  EXPECT_EQ(agent_.opened.Next().second.identity.name, "renamed");
  head_.links->Dial(agent_.address());
  EXPECT_EQ(agent_.opened.Next().second.identity.name, "renamed");
  ExpectToWork(before);
}

TEST_F(LinksTest, TheAuthorityChangesOneNodeAtATimeAndShutsOutAThief) {
  LinkedNode thief(cluster_.Agent());
  const auto up = thief.LinkTo(head_);
  const auto down = head_.LinkTo(thief);
  for (int stage = 0; stage < 3; ++stage) {
    cluster_.AdvanceAuthority();
    Replace(head_, head_file_, cluster_.Candidate("head1"));
    ExpectToWork(agent_.LinkTo(head_));
    Replace(agent_, agent_file_, cluster_.Agent());
    ExpectToWork(agent_.LinkTo(head_));
  }
  thief.Send(up.dialer, "lie");
  EXPECT_THAT(head_.closed.Next().second.ToString(), HasSubstr("has been replaced"));
  EXPECT_THAT(thief.closed.Next().second.ToString(), HasSubstr("the peer refuses us"));
  head_.Send(down.dialer, "map");
  EXPECT_EQ(head_.closed.Next().first, down.dialer);
  EXPECT_EQ(thief.closed.Next().first, down.listener);
  EXPECT_THAT(thief.FailToLinkTo(head_), HasSubstr("unknown authority"));
  EXPECT_TRUE(head_.messages.empty() && thief.messages.empty());
}

TEST_F(LinksTest, AMessageOverTheLimitEndsItsLink) {
  agent_.Send(agent_.LinkTo(head_).dialer, std::string(Connections::kMaxBytesFromDialer + 1, 'x'));
  EXPECT_THAT(agent_.closed.Next().second.ToString(), HasSubstr("over the limit"));
  head_.closed.Next();
  EXPECT_TRUE(head_.messages.empty());
}

TEST_F(LinksTest, APeerThatDoesNotReadIsDropped) {
  std::promise<void> wake;
  const auto sleeper =
      Connections::Start(
          "127.0.0.1:0", *agent_.keyring,
          {.on_open = [&](ConnectionId, const Connections::Peer&) { wake.get_future().wait(); },
           .on_message = [](ConnectionId, const std::string&) {},
           .on_close = [](ConnectionId, const absl::Status&) {},
           .now = [] { return std::nullopt; }})
          .value();
  const int sockets = OpenSockets();
  sleeper->Dial(head_.address());
  const ConnectionId link = head_.opened.Next().first;
  const auto chunk = std::make_shared<const std::string>(Connections::kMaxBytesToDialer / 32, 'x');
  for (int i = 0; i < 40; ++i) head_.links->Send(link, chunk);
  EXPECT_THAT(head_.closed.Next().second.ToString(), HasSubstr("waiting to be read"));
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() <= sockets + 1; }));
  wake.set_value();
}

TEST_F(LinksTest, DialersBeyondTheLimitAreTurnedAway) {
  for (int i = 0; i < Connections::kMostAccepted; ++i) agent_.links->Dial(head_.address());
  ConnectionId last{};
  for (int i = 0; i < Connections::kMostAccepted; ++i) last = agent_.opened.Next().first;
  EXPECT_THAT(agent_.FailToLinkTo(head_), HasSubstr("RESOURCE_EXHAUSTED: it already has 64 links"));
  agent_.links->Close(last);
  head_.closed.Next();
  agent_.LinkTo(head_);
}

TEST_F(LinksTest, SilentCallersAreFewAndGiveWay) {
  const auto link = agent_.LinkTo(head_);
  const int sockets = OpenSockets();
  std::vector<Descriptor> silent(Gate::kMostGuests + 30);
  for (Descriptor& socket : silent) socket = Connect(head_);
  const int full = sockets + std::ssize(silent) + 2 * Gate::kMostGuests;
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() >= full; }));
  ExpectToWork(link);
  ExpectToWork(agent_.LinkTo(head_));
  EXPECT_GT(std::ranges::count_if(silent, IsHungUpOn), 30);
  silent.clear();
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() == sockets + 3; }));
}

TEST_F(LinksTest, ACallerWithoutTlsIsHungUpOn) {
  const Descriptor socket = Connect(head_);
  const std::string_view preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
  ASSERT_EQ(write(socket.get(), preface.data(), preface.size()), preface.size());
  EXPECT_TRUE(WaitUntil([&] { return IsHungUpOn(socket); }));
  EXPECT_TRUE(head_.opened.empty());
}

TEST_F(LinksTest, TheListenerOutlivesALackOfDescriptors) {
  const auto link = agent_.LinkTo(head_);
  ExpectToWork(link);
  Descriptor socket = NewSocket();
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  const rlimit none = {static_cast<rlim_t>(NewSocket().get()), limit.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  socket = Connect(head_, std::move(socket));
  shutdown(socket.get(), SHUT_WR);
  for (int i = 0; i < 50; ++i) ExpectToWork(link);
  EXPECT_FALSE(IsHungUpOn(socket));
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  EXPECT_TRUE(WaitUntil([&] { return IsHungUpOn(socket); }));
  ExpectToWork(agent_.LinkTo(head_));
}

}  // namespace
}  // namespace mapperd
