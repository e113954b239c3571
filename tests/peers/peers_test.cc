// Real daemons of three clusters on loopback, whose hosts have the same names.
#include <future>

#include "common/requests/message.h"
#include "core/fabric/generate.h"
#include "core/fabric/paths.h"
#include "fmt/format.h"
#include "gmock/gmock.h"
#include "mapclient_peers.h"
#include "tests/unit/rpc/node.h"
#include "tools/sim/cluster.h"

namespace mapperd::test {
namespace {

using namespace requests;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Another cluster's node, which believes anybody and says whatever it is given.
class FakePeer : Connections::PeerClusterHandler {
 public:
  FakePeer(const std::filesystem::path& credential, std::string address)
      : keyring_(OpenKeyring(credential)), address_(std::move(address)) {
    links_ = Must(Connections::Start("127.0.0.1:0", *keyring_,
                                     {.now = [] { return std::nullopt; }, .peer_clusters = this}));
  }

  // The reply, or why the link ended without one.
  absl::StatusOr<Reply> Say(std::string bytes) {
    const ConnectionId link = links_->DialPeerCluster(address_);
    links_->Send(link, std::make_shared<const std::string>(std::move(bytes)));
    auto heard = heard_.Next();
    while (heard.first != link) heard = heard_.Next();
    links_->Close(link);
    if (!heard.second.ok()) return heard.second.status();
    return DecodeReply(*heard.second).value();
  }
  Code Ask(const UserRequest& request) { return Must(Say(Encode(request))).code; }

 private:
  void Attach(Connections* /*links*/) override {}
  absl::StatusOr<Identity> CheckCertificate(std::string_view, std::optional<Time>) const override {
    return Identity();
  }
  void OnOpen(ConnectionId, const Connections::Peer&) override {}
  void OnMessage(ConnectionId link, std::string message) override { heard_.Add(link, message); }
  void OnClose(ConnectionId link, const absl::Status& why) override { heard_.Add(link, why); }

  const std::unique_ptr<Keyring> keyring_;
  const std::string address_;
  EventQueue<absl::StatusOr<std::string>> heard_;
  std::unique_ptr<Connections> links_;
};

class PeersTest : public testing::Test {
 protected:
  static ClusterOptions Named(const char* name, int candidates) {
    return {.etcd_members = candidates - 1, .candidates = candidates, .agents = 1, .name = name};
  }
  static std::string Listing(const char* name, const std::string& address,
                             const std::filesystem::path& authority) {
    return fmt::format("peers.{0}.candidates = '{1}'\npeers.{0}.authority = '{2}'\n", name, address,
                       authority.string());
  }
  static std::string Mapctl(const ClusterNode& node, const std::vector<std::string>& words,
                            int status = 0) {
    const Finished done = node.Mapctl(words);
    EXPECT_EQ(done.status, status) << done.output << done.errors;
    return done.output + done.errors;
  }
  static mapc_status Read(const ClusterNode& node, const char* cluster, int timeout_ms = -1) {
    mapc_peer* peer = nullptr;
    const mapc_status status = mapc_peer_open(node.run_dir().c_str(), cluster, timeout_ms, &peer);
    mapc_peer_close(peer);
    return status;
  }

  void BringUp(int beta_candidates) {
    beta_.emplace(WithOtherGuids(FatTree2(4), 0x10000), Named("beta", beta_candidates));
    alpha_.ListPeer(*beta_);
    beta_->ListPeer(alpha_);
    alpha_.BringUp();
    beta_->BringUp();
  }

  Cluster alpha_{FatTree2(4), Named("alpha", 1)};
  std::optional<Cluster> beta_;
  ClusterNode& login_ = alpha_.agent(0);
};

TEST_F(PeersTest, PeersReadEachOthersHostsAndNobodyElseDoes) {
  // gamma is one node on alpha's fabric. It lists both others, and only alpha lists it.
  const ScratchDir scratch;
  Credentials keys(scratch.path(), "gamma");
  const ReservedPort port;
  ClusterNode gamma(scratch / "gamma", alpha_.candidate(0).setup());
  ClusterNode::Setup& setup = gamma.setup();
  setup.cluster = "gamma";
  setup.adapter = HostsInLeafOrder(alpha_.fabric())[4]->id.node;
  setup.port_guid = Guid{Raw(setup.adapter) + 1};
  setup.port = port.number();
  setup.candidates = {gamma.address()};
  setup.credential = keys.Candidate("head1");
  setup.state_dir = scratch / "state";
  const std::filesystem::path gammas_authority = keys.ForPeers();
  alpha_.candidate(0).setup().settings += Listing("gamma", gamma.address(), gammas_authority);
  BringUp(1);
  setup.settings =
      Listing("alpha", alpha_.candidate(0).address(), alpha_.credentials().ForPeers()) +
      Listing("beta", beta_->candidate(0).address(), beta_->credentials().ForPeers());
  gamma.Start();
  alpha_.WaitFor("gamma's map", [&] { return gamma.Mapctl({"hosts", "head1"}).status == 0; });

  EXPECT_THAT(Mapctl(login_, {"peers"}),
              AllOf(ContainsRegex("beta +up +[0-9]+ +8 "), ContainsRegex("gamma +up ")));
  const std::string theirs = ToString(beta_->agent(0).setup().port_guid);
  EXPECT_THAT(Mapctl(login_, {"hosts", "--cluster", "beta"}),
              AllOf(ContainsRegex("beta/agent1 +up +" + theirs), Not(HasSubstr("leaf"))));
  EXPECT_THAT(Mapctl(login_, {"hosts", "BETA/agent1", "--json"}),
              AllOf(HasSubstr(theirs), Not(HasSubstr("head1"))));
  EXPECT_THAT(Mapctl(beta_->agent(0), {"hosts", "alpha/agent1"}),
              HasSubstr(ToString(login_.setup().port_guid)));
  EXPECT_THAT(Mapctl(login_, {"hosts", "beta/nobody"}, 1), HasSubstr("cluster beta has no host"));

  EXPECT_THAT(Mapctl(login_, {"reach", "agent1", "beta/agent1"}, 1),
              AllOf(HasSubstr("alpha/agent1 and beta/agent1: no network"),
                    HasSubstr("their fabrics are separate")));
  EXPECT_THAT(Mapctl(login_, {"reach", "agent1", "beta/node0003", "--json"}, 1),
              HasSubstr(R"("cause":"no agent")"));
  EXPECT_THAT(Mapctl(login_, {"reach", "node0002", "gamma/node0003", "--json"}),
              AllOf(HasSubstr(R"("kind":"rdma")"), HasSubstr(R"("verified":true)")));
  EXPECT_THAT(Mapctl(login_, {"reach", "beta/node0002", "beta/node0003"}), HasSubstr("unverified"));
  EXPECT_THAT(Mapctl(login_, {"reach", "agent1", "delta/agent1"}, 1), HasSubstr("not among"));

  EXPECT_EQ(Read(beta_->agent(0), "gamma"), MAPC_ERR_UNKNOWN_CLUSTER);
  EXPECT_EQ(Read(gamma, "beta"), MAPC_ERR_CREDENTIAL);
  EXPECT_THAT(Mapctl(gamma, {"peers"}, 1), ContainsRegex("beta +refused .*gamma is not listed"));
  alpha_.WaitForStatus(gamma, "a note", [](const SiteStatus& status) {
    return status.notes.find("peer beta") != std::string::npos;
  });

  // What a real candidate of beta may try.
  const std::string head = alpha_.candidate(0).address();
  const std::filesystem::path candidate = beta_->credentials().Candidate("head1");
  const Epoch epoch = login_.ServedEpoch();
  const Request hosts{Kind::kHosts, "alpha", Packer().Number(0).Take()};
  FakePeer visitor(candidate, head);
  EXPECT_EQ(visitor.Ask({"root", "", hosts}), Code::kOk);
  for (const Kind kind :
       {Kind::kPublish, Kind::kWithdraw, Kind::kClaim, Kind::kRelease, Kind::kPeers}) {
    EXPECT_EQ(visitor.Ask({"root", "", {kind}}), Code::kInvalid) << Raw(kind);
  }
  EXPECT_EQ(visitor.Ask({"root", "", {hosts.kind, "gamma", hosts.body}}), Code::kUnknownCluster);
  EXPECT_EQ(Must(visitor.Say("\xff\xff")).code, Code::kInvalid);
  EXPECT_FALSE(visitor.Say(std::string(1 << 20, 'x')).ok());
  for (const std::string& address : {head, login_.address()}) {
    ConnectedNode joiner(candidate);
    joiner.connections->Dial(address);
    EXPECT_TRUE(absl::IsPermissionDenied(joiner.closed.Next().second));
    mapc_snapshot* map = nullptr;
    EXPECT_EQ(mapc_snapshot_open_remote(address.c_str(), candidate.c_str(), 60'000, &map),
              MAPC_ERR_CREDENTIAL);
  }
  const auto is_refused = [&](const std::filesystem::path& credential, const std::string& address) {
    const std::string request = Encode(UserRequest{"root", "", hosts});
    return absl::IsPermissionDenied(FakePeer(credential, address).Say(request).status());
  };
  EXPECT_TRUE(is_refused(candidate, login_.address()));
  EXPECT_TRUE(is_refused(beta_->credentials().Agent(), head));
  EXPECT_TRUE(is_refused(alpha_.credentials().Agent(), head));
  EXPECT_TRUE(is_refused(Credentials(scratch.path(), "beta").Candidate("head1"), head));
  EXPECT_FALSE(is_refused(setup.credential, head));
  std::filesystem::remove(gammas_authority);
  EXPECT_TRUE(is_refused(setup.credential, head));
  EXPECT_EQ(login_.ServedEpoch(), epoch);
}

TEST_F(PeersTest, AStoppedPeerHoldsUpOnlyThoseWhoAskIt) {
  BringUp(2);
  ClusterNode& leader = beta_->WaitForCoordinator();
  ClusterNode& follower = beta_->candidate(&leader == &beta_->candidate(0) ? 1 : 0);
  ASSERT_EQ(Read(login_, "beta"), MAPC_OK);
  leader.Stop();
  beta_->WaitForCoordinator(&leader);
  alpha_.WaitFor("the other candidate to answer", [&] { return Read(login_, "beta") == MAPC_OK; });

  follower.Stop();
  std::vector<std::future<mapc_status>> asking(6);
  for (auto& one : asking)
    one = std::async(std::launch::async, [&] { return Read(login_, "beta"); });
  EXPECT_EQ(Read(login_, "beta", 100), MAPC_ERR_REMOTE);
  EXPECT_EQ(Read(login_, "alpha"), MAPC_OK);  // Our own coordinator answers this.
  for (auto& one : asking) {
    EXPECT_EQ(one.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  }
  Mapctl(alpha_.candidate(0), {"freeze", "--wait"});
  for (auto& one : asking) EXPECT_EQ(one.get(), MAPC_ERR_REMOTE);
  const auto has_note = [](const SiteStatus& status) {
    return status.notes.find("peer beta") != std::string::npos;
  };
  EXPECT_EQ(alpha_.WaitForStatus(alpha_.candidate(0), "a note", has_note).problems, "");

  leader.Continue();
  follower.Continue();
  alpha_.WaitFor("beta to answer again", [&] { return Read(login_, "beta") == MAPC_OK; });
  alpha_.WaitForStatus(alpha_.candidate(0), "the note to go", std::not_fn(has_note));
}

}  // namespace
}  // namespace mapperd::test
