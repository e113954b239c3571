// What a credential does not allow, and what a peer of another release may send.
#include "common/base/clock.h"
#include "common/mapfile/map_compiler.h"
#include "mapperd/election/etcd_cluster.h"
#include "tests/cluster/cluster_test.h"
#include "tests/cluster/scripted_node.h"

namespace mapperd::test {
namespace {

using namespace std::string_literals;

// Protobuf's bytes: ApplyRequest{kind: FREEZE}, and a string in field 1000, which no message has.
constexpr char kFreeze[] = "\x08\x03";
constexpr char kUnknownField[] = "\xc2\x3e\x03new";

class TrustTest : public ClusterTest {
 protected:
  Credentials& credentials() { return cluster().credentials(); }

  absl::Status ReadEtcd(const std::filesystem::path& credential) {
    const std::unique_ptr<Keyring> keyring = OpenKeyring(credential);
    EtcdCluster etcd({cluster().etcd().addresses(), "test"}, *keyring);
    return etcd.StoreFor(std::nullopt)->ReadHead().status();
  }

  // Returns the path of a foreign credential that trusts our authority, so that only our side can
  // refuse the connection.
  std::filesystem::path TrustingStranger() {
    const auto ours = OpenKeyring(credentials().Agent())->current();
    const std::filesystem::path path = Credentials(scratch_.path()).Candidate("head1");
    Must(ReplaceFile(path, Must(ReadFile(path, 1 << 20)) + ours->tls().authorities));
    return path;
  }

  ScratchDir scratch_;
};

TEST_F(TrustTest, AnAgentsCredentialCannotLeadOrAdminister) {
  Make({.etcd_members = 1, .candidates = 2, .agents = 2});
  const Map first = BringUp();
  ClusterNode& follower = cluster().candidate(1);
  cluster().WaitFor("etcd to serve a candidate",
                    [&] { return ReadEtcd(credentials().Candidate("head9")).ok(); });
  EXPECT_FALSE(ReadEtcd(credentials().Agent()).ok());

  const Finished drain = agent(0).Mapctl({"drain", "link", "leaf002:6"});
  EXPECT_EQ(drain.status, 1);
  EXPECT_THAT(drain.errors, HasSubstr("this node is an agent"));
  for (const ClusterNode* parent : {&head(), &follower, &agent(0)}) {
    SCOPED_TRACE(parent->name());
    ScriptedNode peer(credentials().Agent());
    const ConnectionId connection = peer.Join(parent->address());
    peer.Await<JoinReply>(connection);
    EXPECT_TRUE(peer.Ask(connection, ForwardedRequest::Kind::kNodes).ok());
    EXPECT_TRUE(absl::IsPermissionDenied(
        peer.Ask(connection, ForwardedRequest::Kind::kApply, kFreeze).status()));
  }
  EXPECT_EQ(ExpectAllWell(whole()), first);
  {
    ScriptedNode candidate(
        credentials().Candidate("head9"));  // The same bytes do work for this one.
    const ConnectionId connection = candidate.Join(head().address());
    candidate.Await<JoinReply>(connection);
    EXPECT_EQ(candidate.Ask(connection, ForwardedRequest::Kind::kApply, kFreeze).status(),
              absl::OkStatus());
  }
  const Map frozen = cluster().WaitForMap("it", [](const Map& map) { return map.policy.frozen; });

  // With a candidate's settings, a port on the fabric and no rival, it is still an agent.
  ClusterNode& pretender = agent(1);
  pretender.setup().candidates = {pretender.address()};
  pretender.setup().etcd = cluster().etcd().addresses();
  pretender.setup().simulator = &sim();
  head().Terminate();
  follower.Terminate();
  pretender.Start();
  const SiteStatus status = WaitForProblem(pretender, "no coordinator");
  EXPECT_FALSE(status.is_coordinator);
  EXPECT_EQ(status.probes_sent, 0U);
  EXPECT_EQ(status.epoch, frozen.epoch);
  EXPECT_THAT(pretender.Mapctl({"thaw"}).errors, HasSubstr("this node is an agent"));
}

TEST_F(TrustTest, AParentCannotForgeAMap) {
  Make(WithSqlite(1));
  const Map real = cluster().BringUp();
  ScriptedNode parent(credentials().Agent());
  const ConnectionId up = parent.Join(head().address());
  const std::shared_ptr<const CommitNotice> genuine = parent.Await<Activate>(up).notice;
  parent.Send(up, FetchRequest{ShortDigestOf(genuine->digest)});
  const Patches whole_map = parent.Await<Patches>(up);

  Map fake = real;
  fake.policy.frozen = true;
  const std::shared_ptr<const MapImage> image = Must(CompileMap(nullptr, fake));
  const Bytes patch = Share(image->FullPatch());
  CommitNotice claim = *genuine;
  claim.digest = image->digest();
  const auto self_signed = Sign(claim, &parent.credential());
  const auto by_stranger = Sign(claim, OpenKeyring(TrustingStranger())->current().get());
  claim.signed_message.body =
      self_signed->signed_message.body;  // Under the coordinator's name and signature.
  const auto altered = std::make_shared<const CommitNotice>(claim);
  const auto proposal = Sign(Proposal{real.epoch, image->digest()}, &parent.credential());

  ClusterNode& victim = agent(0);
  victim.Kill();
  victim.LoseRunDir();
  std::filesystem::remove_all(victim.state_dir());
  victim.setup().candidates = {parent.address()};
  victim.Start();
  const auto adopt = [&] {
    const ConnectionId connection = parent.Accept();
    parent.Send(connection, JoinReply{.parent = MemberId{1}, .has_coordinator = true});
    parent.Await<SubtreeReport>(connection);
    return connection;
  };
  for (const Message& forgery :
       std::vector<Message>{ProposeMessage{proposal, {}, patch}, Activate{self_signed},
                            Activate{by_stranger}, Activate{altered}}) {
    const ConnectionId connection = adopt();
    parent.Send(connection, forgery);
    EXPECT_EQ(parent.AwaitClose(connection), 0U) << "it answered a forgery";
    EXPECT_EQ(victim.ServedEpoch(), Epoch{});
  }
  const auto serve = [&](const Patches& patches) {
    const ConnectionId connection = adopt();
    parent.Send(connection, Activate{genuine});
    parent.Await<FetchRequest>(connection);
    parent.Send(connection, patches);
    return connection;
  };
  for (const Digest& named : {image->digest(), genuine->digest}) {
    parent.AwaitClose(serve({{{{}, named, patch}}}));
    EXPECT_EQ(victim.ServedEpoch(), Epoch{});
  }
  serve(whole_map);
  cluster().WaitForStatus(victim, "the real map",
                          [&](const SiteStatus& status) { return status.epoch == real.epoch; });
  EXPECT_EQ(Must(victim.Reader().GetMap()), real);
}

TEST_F(TrustTest, ForeignCredentialsAreRefusedAndOtherReleasesAreServed) {
  Make(WithSqlite(2));
  BringUp();
  for (const ClusterNode* node : {&head(), &agent(0)}) {
    SCOPED_TRACE(node->name());
    ScriptedNode stranger(TrustingStranger());
    EXPECT_EQ(stranger.AwaitClose(stranger.Join(node->address())), 0U);

    ScriptedNode newer(credentials().Agent());
    const ConnectionId connection = newer.Dial(node->address());
    newer.SendBytes(connection, kUnknownField);
    newer.SendBytes(connection, TreeCodec().Encode(newer.JoinMessage({.newest = 9, .oldest = 1})) +
                                    kUnknownField);
    EXPECT_EQ(newer.Await<Activate>(connection).notice->record.epoch, node->ServedEpoch());
    newer.SendBytes(connection, kUnknownField);
    EXPECT_TRUE(absl::IsUnimplemented(newer.Ask(connection, ForwardedRequest::Kind{99}).status()));
    EXPECT_TRUE(newer.Ask(connection, ForwardedRequest::Kind::kHistory, kUnknownField).ok());

    ScriptedNode too_new(credentials().Agent());
    const ConnectionId refused = too_new.Join(node->address(), {.newest = 9, .oldest = 8});
    EXPECT_THAT(too_new.Await<Refusal>(refused).reason, HasSubstr("protocols 1 to 1"));

    for (const std::string& bad :
         {std::string(Connections::kMaxBytesFromDialer + 1, '\0'), "\xff"s}) {
      ScriptedNode rude(credentials().Agent());
      const ConnectionId closed = rude.Join(node->address());
      rude.Await<JoinReply>(closed);
      rude.SendBytes(closed, bad);
      rude.AwaitClose(closed);
      EXPECT_TRUE(newer.Ask(connection, ForwardedRequest::Kind::kNodes).ok());
    }
  }
  Administer(head(), {"freeze"});
  ExpectAllWell(whole());
}

TEST_F(TrustTest, AnOrdinaryUserReadsButCannotDrain) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to act as another user";
  Make(WithSqlite(1));
  const Map first = BringUp();
  std::filesystem::copy(Built("bin/mapctl"), scratch_.path());
  for (const auto& folder : {scratch_.path(), head().run_dir().parent_path().parent_path()}) {
    std::filesystem::permissions(folder, std::filesystem::perms::others_exec,
                                 std::filesystem::perm_options::add);
  }
  const auto as_nobody = [&](const ClusterNode& node, std::vector<std::string> arguments) {
    Command command = MapctlAt(node.run_dir(), std::move(arguments));
    command.argv[0] = scratch_ / "mapctl";
    command.argv.insert(command.argv.begin(),
                        {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"});
    return Must(test::Run(command));
  };
  for (const ClusterNode* node : {&head(), &agent(0)}) {
    EXPECT_THAT(as_nobody(*node, {"nodes"}).output, HasSubstr("agent1"));
    const Finished drain = as_nobody(*node, {"drain", "link", "leaf002:6"});
    EXPECT_EQ(drain.status, 1);
    EXPECT_THAT(drain.errors, HasSubstr("root"));
  }
  EXPECT_EQ(ExpectAllWell(whole()), first);
}

TEST_F(TrustTest, CredentialsAreReplacedWhileTheClusterRuns) {
  Make({.etcd_members = 1, .candidates = 2, .agents = 2});
  const auto issue = [&](const ClusterNode& node, Time expires_at) {
    return node.name().starts_with("head") ? credentials().Candidate(node.name(), expires_at)
                                           : credentials().Agent(expires_at);
  };
  for (ClusterNode& node : cluster().nodes()) {
    node.setup().credential = issue(node, WallTime() + std::chrono::days(30));
  }
  BringUp();
  const std::uint64_t writes = Writes();
  for (ClusterNode& node : cluster().nodes()) WaitForNote(node, "expires");

  for (ClusterNode& node : cluster().nodes()) {
    std::filesystem::rename(issue(node, kInTheFuture), node.setup().credential);
  }
  ScriptedNode peer(credentials().Agent());
  for (ClusterNode& node : cluster().nodes()) {
    cluster().WaitForStatus(node, "the notice to go", [](const SiteStatus& status) {
      return status.notes.find("expires") == std::string::npos;
    });
    EXPECT_EQ(peer.IdentityOf(peer.Dial(node.address())).expires_at, kInTheFuture);
  }
  // New connections and signatures, to etcd too, are made with the new ones.
  Must(cluster().etcd().Restart(0));
  Must(cluster().etcd().AwaitServing(0));
  agent(0).Start();
  ExpectAllWell(whole());
  Administer(head(), {"freeze"});
  EXPECT_EQ(Writes(), writes);
}

}  // namespace
}  // namespace mapperd::test
