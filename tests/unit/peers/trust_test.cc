// Who counts as a peer, and how a site says so.
#include "common/base/files.h"
#include "common/trust/pem.h"
#include "gmock/gmock.h"
#include "mapperd/peers/peer_trust_store.h"
#include "tools/sim/credentials.h"
#include "tools/sim/files.h"

namespace mapperd::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string CertificateIn(const std::string& credential) {
  return Credential::Parse("", credential).value()->tls().certificate;
}

std::string CandidateOf(const Authority& authority, Time expires_at = kInTheFuture) {
  return CertificateIn(authority.Issue(Role::kCandidate, "head1", expires_at));
}

PeerAuthority Listed(const Authority& authority) {
  return PeerAuthority::Parse(authority.cluster(), "", authority.PemForPeers()).value();
}

TEST(PeerTrustTest, ACertificateIsGoodOnlyForTheNameThatItsAuthorityIsListedUnder) {
  const Authority beta = Authority::Create("beta"), gamma = Authority::Create("gamma");
  const std::vector<PeerAuthority> peers = {Listed(beta), Listed(gamma)};
  const auto judge = [&](const std::string& certificate) {
    const auto who = IdentifyPeer(peers, certificate, kInThePast + std::chrono::days(1));
    EXPECT_TRUE(who.ok() || absl::IsPermissionDenied(who.status()));
    return who.ok() ? who->cluster : std::string(who.status().message());
  };
  EXPECT_EQ(judge(CandidateOf(beta)), "beta");
  EXPECT_EQ(judge(CandidateOf(gamma)), "gamma");
  EXPECT_THAT(judge(CandidateOf(Authority::Create("beta"))), HasSubstr("not listed"));
  EXPECT_THAT(judge(CandidateOf(Authority::Create("delta"))), HasSubstr("not listed"));
  EXPECT_THAT(judge(beta.PemForPeers()), HasSubstr("not listed"));
  EXPECT_THAT(judge(CandidateOf(beta, kInThePast)), HasSubstr("expired"));
  EXPECT_THAT(judge(CertificateIn(beta.Issue(Role::kAgent, "agent", kInTheFuture))),
              HasSubstr("only a candidate"));
  EXPECT_THAT(judge(beta.IssueForEtcd("head1", kInTheFuture).certificate),
              HasSubstr("only a candidate"));

  const PemFile keys = ParsePem("", beta.Pem()).value();
  const int index = static_cast<int>(HolderKind::kCandidate);
  const KeyPair issuer{keys.keys[index], keys.authorities[index]};
  const auto claiming = [&](const char* cluster) {
    const Subject subject{cluster, HolderKind::kCandidate, false, "head1", kInTheFuture};
    return Certificate::Issue(subject, PrivateKey::Generate(), &issuer).Pem();
  };
  EXPECT_EQ(judge(claiming("beta")), "beta");
  EXPECT_THAT(judge(claiming("gamma")), HasSubstr("not listed"));
  EXPECT_THAT(judge(claiming("alpha")), HasSubstr("not listed"));
}

TEST(PeerTrustTest, TheWrongFileIsNamed) {
  const Authority beta = Authority::Create("beta");
  const auto error = [](const char* cluster, const std::string& text) {
    return PeerAuthority::Parse(cluster, "beta.pem", text).status().ToString();
  };
  EXPECT_EQ(error("BETA", beta.PemForPeers()), "OK");
  EXPECT_THAT(error("gamma", beta.PemForPeers()), HasSubstr("it is of cluster beta"));
  EXPECT_THAT(error("beta", beta.Pem()), HasSubstr("secret key"));
  EXPECT_THAT(error("beta", CandidateOf(beta)), HasSubstr("a node's certificate"));
  EXPECT_THAT(error("beta", beta.IssueForEtcd("a", kInTheFuture).client_authorities),
              HasSubstr("the etcd authority"));
  EXPECT_THAT(error("beta", ""), HasSubstr("no certificate"));
  EXPECT_THAT(error("beta", beta.PemForPeers().substr(0, 200)), HasSubstr("cut short"));
}

TEST(PeerTrustTest, TheFileMayChangeWhileTheDaemonRuns) {
  const ScratchDir scratch;
  const PeerCluster peer{"beta", {}, scratch / "beta.pem"};
  EXPECT_THAT(peers::PeerTrustStore(nullptr).Load({peer}).ToString(),
              HasSubstr("peers.beta.authority: cannot"));
  const Authority old = Authority::Create("beta"), both = old.AtNextStage();
  const Authority switched = both.AtNextStage();
  ASSERT_TRUE(ReplaceFile(peer.authority, old.PemForPeers()).ok());
  std::vector<std::string> errors = {"not reported yet"};
  peers::PeerTrustStore store([&](std::vector<std::string> now) { errors = std::move(now); });
  ASSERT_TRUE(store.Load({peer}).ok());
  const auto accepts = [&](const Authority& one) {
    return store.Identify(CandidateOf(one), {}).ok();
  };
  EXPECT_FALSE(accepts(switched));
  ASSERT_TRUE(ReplaceFile(peer.authority, both.PemForPeers()).ok());
  EXPECT_TRUE(accepts(old) && accepts(switched));
  EXPECT_THAT(errors, IsEmpty());
  std::filesystem::remove(peer.authority);
  EXPECT_FALSE(accepts(old));
  EXPECT_THAT(errors, ElementsAre(HasSubstr("beta.pem")));
}

TEST(PeerSettingsTest, EachPeerHasTwoKeys) {
  const std::string head = "cluster = 'alpha'\ncredential = 'c.pem'\ncandidates = 'head1'\n";
  const std::string both = "peers.beta.candidates = 'b1'\npeers.beta.authority = 'b.pem'\n";
  const auto read = ParseSettings("f", head + both +
                                           "peers.\"g.org\".candidates = [\n'g1:9', # One\n'g2']\n"
                                           "peers.G.org.authority = 'g.pem'\n");
  ASSERT_TRUE(read.ok()) << read.status();
  EXPECT_THAT(read->peers, ElementsAre(PeerCluster{"beta", {"b1:7473"}, "b.pem"},
                                       PeerCluster{"g.org", {"g1:9", "g2:7473"}, "g.pem"}));
  EXPECT_THAT(read->candidates, ElementsAre("head1:7473"));

  std::string many;
  for (char name = 'a'; name <= 'q'; ++name)
    many += std::string("peers.") + name + ".authority = 'x'\n";
  for (const auto& [text, error] : std::vector<std::pair<std::string, const char*>>{
           {both, "peers need a credential"},
           {head + "peers.beta.candidates = 'b1'", "peers.beta.authority is missing"},
           {head + "peers.beta.candidates = []", "must be a list"},
           {head + both + "peers.Beta.authority = 'x'", "already set on line 5"},
           {head + "peers.Alpha.authority = 'x'", "this cluster's own name"},
           {head + "peers.a/b.authority = 'x'", "cannot name a cluster"},
           {head + "peers..authority = 'x'", "cannot name a cluster"},
           {head + "peers.beta.address = 'x'", "list a peer as"},
           {head + "peers = ['beta']", "list a peer as"},
           {head + "[peers.beta]", "list a peer as"},
           {head + many, "16 peers at most"}}) {
    EXPECT_THAT(ParseSettings("f", text).status().ToString(), HasSubstr(error)) << text;
  }
}

}  // namespace
}  // namespace mapperd::test
