#include "common/rpc/connections.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/support/sync_stream.h>
#include <openssl/x509.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <future>

#include "common/rpc/tcp_acceptor.h"
#include "common/rpc/tls_setup.h"
#include "common/trust/pem.h"
#include "tests/unit/rpc/node.h"
#include "tools/sim/files.h"

namespace mapperd {
namespace {

using test::ConnectedNode;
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

Descriptor Connect(const ConnectedNode& node, Descriptor socket = NewSocket()) {
  const sockaddr_in address = {AF_INET, htons(node.connections->port()), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return socket;
}

bool IsHungUpOn(const Descriptor& socket) {
  pollfd watched = {socket.get(), POLLRDHUP};
  return poll(&watched, 1, 0) == 1;
}

class ConnectionsTest : public ::testing::Test {
 protected:
  void Replace(ConnectedNode& node, const std::filesystem::path& file,
               const std::filesystem::path& next) {
    std::filesystem::rename(next, file);
    ASSERT_EQ(node.keyring->Refresh(), absl::OkStatus());
  }

  void ExpectToWork(ConnectedNode::Ends connection) {
    agent_.Send(connection.dialer, "up");
    EXPECT_EQ(head_.messages.Next(), std::pair(connection.listener, std::string("up")));
    head_.Send(connection.listener, "down");
    EXPECT_EQ(agent_.messages.Next(), std::pair(connection.dialer, std::string("down")));
  }

  const test::ScratchDir scratch_;
  test::Credentials cluster_{scratch_.path()};
  const std::filesystem::path head_file_ = cluster_.Candidate("head1");
  const std::filesystem::path agent_file_ = cluster_.Agent();
  ConnectedNode head_{head_file_};
  ConnectedNode agent_{agent_file_};
};

TEST_F(ConnectionsTest, EachEndLearnsTheOther) {
  const ConnectionId connection = agent_.connections->Dial(head_.address());
  const auto [dialed, head] = agent_.opened.Next();
  EXPECT_EQ(dialed, connection);
  EXPECT_EQ(head.identity.name, "head1");
  EXPECT_EQ(head.identity.role, Role::kCandidate);
  EXPECT_EQ(head.host, "127.0.0.1");
  EXPECT_FALSE(head.dialed_us);
  const Connections::Peer agent = head_.opened.Next().second;
  EXPECT_EQ(agent.identity.role, Role::kAgent);
  EXPECT_EQ(agent.host, "127.0.0.1");
  EXPECT_TRUE(agent.dialed_us);
}

TEST_F(ConnectionsTest, APeersHostCanBeDialed) {
  for (const auto& [listen, dial, host] :
       {std::tuple("[::ffff:127.0.0.1]:0", "127.0.0.1", "127.0.0.1"),
        std::tuple("127.0.0.1:0", "localhost", "127.0.0.1"),
        std::tuple("[::1]:0", "[::1]", "[::1]")}) {
    if (listen[0] == '[' && !TcpAcceptor::Open(listen, [](Descriptor) {}).ok())
      continue;  // No IPv6.
    ConnectedNode node(head_file_, listen);
    agent_.connections->Dial(dial + (':' + std::to_string(node.connections->port())));
    EXPECT_EQ(agent_.opened.Next().second.host, host);
    EXPECT_EQ(node.opened.Next().second.host, host);
  }
}

TEST_F(ConnectionsTest, MessagesOfAnySizeArriveInOrder) {
  const std::vector<std::string> sent = {
      "first", "", std::string(Connections::kMaxBytesFromDialer, 'x'), std::string("\0\xff", 2)};
  const ConnectionId connection = agent_.connections->Dial(head_.address());
  for (const std::string& message : sent) agent_.Send(connection, message);
  for (const std::string& message : sent) EXPECT_TRUE(head_.messages.Next().second == message);
  const std::string large(5 * Connections::kMaxBytesFromDialer, 'y');
  head_.Send(head_.opened.Next().first, large);
  EXPECT_TRUE(agent_.messages.Next().second == large);
}

TEST_F(ConnectionsTest, CloseSendsWhatWaitsAndEndsTheConnection) {
  const int sockets = OpenSockets();
  const ConnectionId brief = agent_.connections->Dial(head_.address());
  agent_.Send(brief, "question");
  agent_.connections->Close(brief);
  EXPECT_EQ(head_.messages.Next().second, "question");
  EXPECT_EQ(head_.closed.Next().first, head_.opened.Next().first);
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() == sockets; }));

  ConnectedNode asker(agent_file_);
  const auto connection = asker.ConnectTo(head_);
  for (int i = 0; i < 100; ++i) head_.Send(connection.listener, std::to_string(i));
  head_.connections->Close(connection.listener);
  head_.Send(connection.listener, "too late");
  for (int i = 0; i < 100; ++i) EXPECT_EQ(asker.messages.Next().second, std::to_string(i));
  EXPECT_THAT(asker.closed.Next().second.ToString(), HasSubstr("the peer closed the connection"));
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() == sockets + 1; }));
  EXPECT_TRUE(asker.messages.empty() && head_.closed.empty() && agent_.closed.empty());
}

TEST_F(ConnectionsTest, EitherEndHearsOfTheOthersEnd) {
  ConnectedNode passing(agent_file_);
  const auto up = passing.ConnectTo(head_);
  const auto down = agent_.ConnectTo(passing);
  const std::string address = passing.address();
  passing.connections.reset();
  EXPECT_EQ(head_.closed.Next().first, up.listener);
  EXPECT_EQ(agent_.closed.Next().first, down.dialer);
  EXPECT_TRUE(passing.closed.empty());

  agent_.connections->Dial(address);
  EXPECT_THAT(agent_.closed.Next().second.ToString(), HasSubstr("Connection refused"));
  ConnectedNode again(agent_file_, address);
  agent_.ConnectTo(again);
}

TEST_F(ConnectionsTest, AnAddressInUseIsNamed) {
  EXPECT_THAT(Connections::Start(head_.address(), *head_.keyring, {}).status().ToString(),
              HasSubstr("cannot listen on " + head_.address() + ": Address already in use"));
}

TEST_F(ConnectionsTest, TheEnvironmentNamesNoProxyForUs) {
  ConnectedNode proxy(head_file_);
  setenv("no_grpc_proxy", "none", 1);
  setenv("grpc_proxy", ("http://" + proxy.address()).c_str(), 1);
  ExpectToWork(agent_.ConnectTo(head_));
  unsetenv("grpc_proxy");
}

TEST_F(ConnectionsTest, BothSidesOfARefusalLearnTheCause) {
  ConnectedNode twin(test::Credentials(scratch_.path()).Candidate("head1"));
  EXPECT_THAT(twin.FailToConnectTo(head_), HasSubstr("unknown authority"));
  EXPECT_THAT(head_.refusals.Next().second,
              AllOf(HasSubstr("127.0.0.1 PERMISSION_DENIED"), HasSubstr("unknown authority")));

  ConnectedNode old(cluster_.Agent(test::kInThePast));
  const std::string cause = ": the agents' credential expired on 2001-01-01";
  EXPECT_THAT(old.FailToConnectTo(head_), HasSubstr("the peer refuses us" + cause));
  EXPECT_THAT(head_.refusals.Next().second, HasSubstr("we refuse the peer" + cause));
  EXPECT_THAT(head_.FailToConnectTo(old), HasSubstr("we refuse the peer" + cause));
  EXPECT_THAT(old.refusals.Next().second, HasSubstr("the peer refuses us" + cause));
  for (ConnectedNode* node : {&twin, &old, &head_}) {
    EXPECT_TRUE(node->opened.empty() && node->messages.empty());
  }

  head_.trusts_clock = false;
  old.ConnectTo(head_);
  head_.ConnectTo(old);
}

// Shows a true certificate, with a key whose public half fits it and whose secret half does not.
class Impostor final : public Keyring, public Credential {
 public:
  explicit Impostor(std::shared_ptr<const Credential> real)
      : real_(std::move(real)), tls_(real_->tls()) {
    const PrivateKey key = ParsePem("", tls_.key)->keys[0];
    std::string der(i2d_PrivateKey(key.get(), nullptr), '\0');
    auto* out = reinterpret_cast<unsigned char*>(der.data());
    i2d_PrivateKey(key.get(), &out);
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

TEST_F(ConnectionsTest, ACertificateIsWorthNothingWithoutItsKey) {
  ConnectedNode impostor(std::make_unique<Impostor>(head_.keyring->current()), "127.0.0.1:0");
  EXPECT_THAT(agent_.FailToConnectTo(impostor), HasSubstr("bad signature"));
  EXPECT_THAT(impostor.FailToConnectTo(agent_), HasSubstr("UNAVAILABLE"));
  EXPECT_TRUE(agent_.opened.empty() && agent_.messages.empty() && impostor.messages.empty());
}

TEST_F(ConnectionsTest, ANodeThatDistrustsItsClockJoins) {
  head_.trusts_clock = agent_.trusts_clock = false;
  if (const char* year = std::getenv("FAKETIME")) {
    ASSERT_EQ(FormatDate(WallTime()).substr(0, 4), std::string(year + 1, 4));
  }
  ExpectToWork(agent_.ConnectTo(head_));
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

TEST_F(ConnectionsTest, NewConnectionsShowARenewedCredentialAndOldOnesStay) {
  const auto before = agent_.ConnectTo(head_);
  Replace(head_, head_file_, cluster_.Candidate("renamed"));
  agent_.connections->Dial(head_.address());
  EXPECT_EQ(agent_.opened.Next().second.identity.name, "renamed");
  head_.connections->Dial(agent_.address());
  EXPECT_EQ(agent_.opened.Next().second.identity.name, "renamed");
  ExpectToWork(before);
}

TEST_F(ConnectionsTest, TheAuthorityChangesOneNodeAtATimeAndShutsOutAThief) {
  ConnectedNode thief(cluster_.Agent());
  const auto up = thief.ConnectTo(head_);
  const auto down = head_.ConnectTo(thief);
  for (int stage = 0; stage < 3; ++stage) {
    cluster_.AdvanceAuthority();
    Replace(head_, head_file_, cluster_.Candidate("head1"));
    ExpectToWork(agent_.ConnectTo(head_));
    Replace(agent_, agent_file_, cluster_.Agent());
    ExpectToWork(agent_.ConnectTo(head_));
  }
  thief.Send(up.dialer, "lie");
  EXPECT_THAT(head_.closed.Next().second.ToString(), HasSubstr("has been replaced"));
  EXPECT_THAT(thief.closed.Next().second.ToString(), HasSubstr("the peer refuses us"));
  head_.Send(down.dialer, "map");
  EXPECT_EQ(head_.closed.Next().first, down.dialer);
  EXPECT_EQ(thief.closed.Next().first, down.listener);
  EXPECT_THAT(thief.FailToConnectTo(head_), HasSubstr("unknown authority"));
  EXPECT_TRUE(head_.messages.empty() && thief.messages.empty());
}

TEST_F(ConnectionsTest, AMessageOverTheLimitEndsItsConnection) {
  agent_.Send(agent_.ConnectTo(head_).dialer,
              std::string(Connections::kMaxBytesFromDialer + 1, 'x'));
  EXPECT_THAT(agent_.closed.Next().second.ToString(), HasSubstr("over the limit"));
  head_.closed.Next();
  EXPECT_TRUE(head_.messages.empty());
}

TEST_F(ConnectionsTest, APeerThatDoesNotReadIsDropped) {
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
  const ConnectionId connection = head_.opened.Next().first;
  const auto chunk = std::make_shared<const std::string>(Connections::kMaxBytesToDialer / 32, 'x');
  for (int i = 0; i < 40; ++i) head_.connections->Send(connection, chunk);
  EXPECT_THAT(head_.closed.Next().second.ToString(), HasSubstr("waiting to be read"));
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() <= sockets + 1; }));
  wake.set_value();
}

TEST_F(ConnectionsTest, DialersBeyondTheLimitAreTurnedAway) {
  ConnectionId last{};
  for (int i = 0; i < Connections::kMaxAccepted; ++i) last = agent_.ConnectTo(head_).dialer;
  EXPECT_THAT(agent_.FailToConnectTo(head_),
              HasSubstr("RESOURCE_EXHAUSTED: it already has 64 links"));
  agent_.connections->Close(last);
  head_.closed.Next();
  agent_.ConnectTo(head_);
}

// Admits anybody, and records that a connection has opened.
class PeerClusterRecorder final : public Connections::PeerClusterHandler {
 public:
  void Attach(Connections* /*connections*/) override {}
  absl::StatusOr<Identity> CheckCertificate(std::string_view /*certificate*/,
                                            std::optional<Time> /*now*/) const override {
    return Identity();
  }
  void OnOpen(ConnectionId id, const Connections::Peer& peer) override { opened.Add(id, peer); }
  void OnMessage(ConnectionId /*id*/, std::string /*message*/) override {}
  void OnClose(ConnectionId /*id*/, const absl::Status& /*why*/) override {}

  test::EventQueue<Connections::Peer> opened;
};

// Makes a call as any gRPC client would, with no message, and returns the status.
grpc::StatusCode CallPath(std::uint16_t port, const Keyring& keyring, const std::string& path) {
  const auto channel = NewChannel("127.0.0.1:" + std::to_string(port), *keyring.current(),
                                  grpc::ResourceQuota(), 1024);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + test::kDeadline);
  const std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> call(
      grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>::Create(
          channel.get(), {path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING}, &context));
  call->WaitForInitialMetadata();
  EXPECT_EQ(context.GetServerInitialMetadata().contains("mapperd-welcome"),
            path != "/no.Such/Path");
  call->WritesDone();
  return call->Finish().error_code();
}

TEST_F(ConnectionsTest, ServesThePathsThatOlderReleasesDial) {
  EXPECT_EQ(CallPath(head_.connections->port(), *agent_.keyring, "/mapperd.v1.Tree/Link"),
            grpc::OK);
  EXPECT_TRUE(head_.opened.Next().second.dialed_us);
  EXPECT_EQ(CallPath(head_.connections->port(), *agent_.keyring, "/no.Such/Path"),
            grpc::UNIMPLEMENTED);

  PeerClusterRecorder recorder;
  const auto gateway =
      Connections::Start("127.0.0.1:0", *head_.keyring,
                         {.now = [] { return std::nullopt; }, .peer_clusters = &recorder})
          .value();
  EXPECT_EQ(CallPath(gateway->port(), *agent_.keyring, "/mapperd.v1.Embassy/Ask"), grpc::OK);
  EXPECT_TRUE(recorder.opened.Next().second.dialed_us);
}

TEST_F(ConnectionsTest, SilentCallersAreFewAndGiveWay) {
  const auto connection = agent_.ConnectTo(head_);
  const int sockets = OpenSockets();
  std::vector<Descriptor> silent(TcpAcceptor::kMaxTemporary + 30);
  for (Descriptor& socket : silent) socket = Connect(head_);
  const int full = sockets + std::ssize(silent) + 2 * TcpAcceptor::kMaxTemporary;
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() >= full; }));
  ExpectToWork(connection);
  ExpectToWork(agent_.ConnectTo(head_));
  EXPECT_GT(std::ranges::count_if(silent, IsHungUpOn), 30);
  silent.clear();
  EXPECT_TRUE(WaitUntil([&] { return OpenSockets() == sockets + 3; }));
}

TEST_F(ConnectionsTest, ACallerWithoutTlsIsHungUpOn) {
  const Descriptor socket = Connect(head_);
  const std::string_view preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
  ASSERT_EQ(write(socket.get(), preface.data(), preface.size()), preface.size());
  EXPECT_TRUE(WaitUntil([&] { return IsHungUpOn(socket); }));
  EXPECT_TRUE(head_.opened.empty());
}

TEST_F(ConnectionsTest, TheListenerOutlivesALackOfDescriptors) {
  const auto connection = agent_.ConnectTo(head_);
  ExpectToWork(connection);
  Descriptor socket = NewSocket();
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  const rlimit none = {static_cast<rlim_t>(NewSocket().get()), limit.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  socket = Connect(head_, std::move(socket));
  shutdown(socket.get(), SHUT_WR);
  for (int i = 0; i < 50; ++i) ExpectToWork(connection);
  EXPECT_FALSE(IsHungUpOn(socket));
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  EXPECT_TRUE(WaitUntil([&] { return IsHungUpOn(socket); }));
  ExpectToWork(agent_.ConnectTo(head_));
}

}  // namespace
}  // namespace mapperd
