#include "common/base/clock.h"
#include "common/config/settings.h"
#include "common/trust/credential.h"
#include "common/trust/peer_authority.h"
#include "tests/unit/mapctl/mapctl_test.h"

namespace mapperd::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class IssueTest : public MapctlTest {
 protected:
  fs::path Folder() const override { return scratch_.path(); }

  Settings SettingsOf(const std::string& node) const {
    return ParseSettings(node, FileText("keys/" + node + "/mapperd.toml")).value();
  }
  std::shared_ptr<const Credential> CredentialOf(const std::string& node) const {
    return Credential::Parse(node, FileText("keys/" + node + "/credential.pem")).value();
  }
  std::map<fs::path, std::string> AllFiles() const {
    std::map<fs::path, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(Folder())) {
      files[entry] = FileText(entry.path());
    }
    return files;
  }

  ScratchDir scratch_;
};

bool Accepts(const Credential& judge, const Credential& peer) {
  return judge.CheckPeer(peer.tls().certificate, WallTime()).ok();
}

TEST_F(IssueTest, OneCandidateNeedsNoEtcd) {
  const Finished done = Mapctl("init alpha keys --candidates Head1 --days 30");
  EXPECT_EQ(done.errors, "");
  EXPECT_THAT(done.output, ContainsRegex("keys/candidate-head1/credential.pem +head1 "
                                         "+/etc/mapperd/credential.pem +root +0600"));
  for (const char* node : {"agent", "candidate-head1"}) {
    const Settings settings = SettingsOf(node);
    EXPECT_EQ(settings.cluster, "alpha");
    EXPECT_EQ(settings.mode, Mode::kObserve);
    EXPECT_EQ(settings.credential, "/etc/mapperd/credential.pem");
    EXPECT_THAT(settings.candidates, ElementsAre("head1:7473"));
    EXPECT_THAT(settings.etcd, IsEmpty());
  }
  const Identity head = CredentialOf("agent")
                            ->CheckPeer(CredentialOf("candidate-head1")->tls().certificate, {})
                            .value();
  EXPECT_EQ(head.role, Role::kCandidate);
  EXPECT_EQ(head.name, "head1");
  EXPECT_EQ(std::chrono::round<std::chrono::days>(head.expires_at - WallTime()).count(), 30);
  EXPECT_EQ(CredentialOf("agent")->identity().role, Role::kAgent);
}

TEST_F(IssueTest, SeveralCandidatesAreEtcdsMembers) {
  EXPECT_THAT(Json("init alpha keys --mode route --candidates head1,10.0.0.2:99 fd00::3"),
              Has({{"cluster", R"("alpha")"}, {"files", "21"}}));
  const Settings second = SettingsOf("candidate-10.0.0.2@99");
  EXPECT_EQ(second.mode, Mode::kRoute);
  EXPECT_EQ(second.listen, "[::]:99");
  EXPECT_THAT(second.etcd, ElementsAre("head1:2379", "10.0.0.2:2379", "[fd00::3]:2379"));
  EXPECT_THAT(FileText("keys/etcd-head1/etcd"),
              AllOf(HasSubstr(R"(LISTEN_CLIENT_URLS="https://0.0.0.0:2379")"),
                    HasSubstr(R"(ADVERTISE_PEER_URLS="https://head1:2380")")));
  EXPECT_THAT(FileText("keys/etcd-fd00++3/etcd"),
              HasSubstr(R"(LISTEN_PEER_URLS="https://[fd00::3]:2380")"));
}

TEST_F(IssueTest, KeysAreForTheirOwnerAlone) {
  Mapctl("init alpha keys --candidates a,b,c");
  for (int round = 0; round < 2; ++round) {
    int keys = 0;
    for (const auto& [path, text] : AllFiles()) {
      if (text.find("PRIVATE KEY") == text.npos) continue;
      ++keys;
      EXPECT_EQ(fs::status(path).permissions(), fs::perms{0600}) << path;
    }
    EXPECT_EQ(keys, 8);
    Mapctl("renew keys");
  }
}

TEST_F(IssueTest, TheFileForPeersVouchesForCandidatesAndSaysHowToListThem) {
  Mapctl("init alpha.org keys --candidates a");
  const std::string text = FileText("keys/for-peers.pem");
  const PeerAuthority listed = PeerAuthority::Parse("alpha.org", "", text).value();
  EXPECT_TRUE(IdentifyPeer({listed}, CredentialOf("candidate-a")->tls().certificate, {}).ok());
  EXPECT_THAT(text, HasSubstr(R"(peers."alpha.org".candidates = ["a:7473"])"));
}

TEST_F(IssueTest, AWeakEtcdIsWarnedOf) {
  EXPECT_THAT(Mapctl("init x 1 --candidates a --etcd a").errors, HasSubstr("when any one fails"));
  EXPECT_THAT(Mapctl("init x 2 --candidates a,b").errors, HasSubstr("when any one fails"));
  EXPECT_EQ(Mapctl("init x 3 --candidates a,b --etcd a,b,c").errors, "");
  EXPECT_THAT(Mapctl("init x 4 --candidates a,b,c,d").errors, HasSubstr("than one of 3"));
}

TEST_F(IssueTest, AWrongCallChangesNothing) {
  Mapctl("init alpha keys --candidates a,b,c");
  const auto before = AllFiles();
  ExpectError("init beta keys --candidates a", 1, "keys is not empty");
  ExpectError("init beta no/such --candidates a", 1, "cannot create no/such");
  ExpectError("init beta new", 2, "--candidates is required");
  ExpectError("init a'#b new --candidates a", 2, "cannot name a cluster");
  ExpectError("init beta new --candidates head[1-3]", 2, "'head[1-3]' is not an address");
  ExpectError("init beta new --candidates ../a", 2, "is not an address");
  ExpectError("init beta new --candidates a,A:7473", 2, "a:7473 would be in the list twice");
  ExpectError("init beta new --candidates a --etcd a:1,a:2", 2, "that port and the next");
  ExpectError("renew new", 1, "cannot open new");
  ExpectError("renew .", 1, "authority.pem");
  ExpectError("renew keys --add-candidates b", 2, "twice");
  ExpectError("renew keys --etcd d", 2, "has its etcd members already");
  ExpectError("renew keys --authority switch", 2, "the next one is trust-both");
  ExpectError("renew keys --authority drop-old", 2, "the next one is trust-both");
  EXPECT_EQ(AllFiles(), before);
}

TEST_F(IssueTest, RenewedCredentialsWorkWithOldOnes) {
  Mapctl("init alpha keys --candidates a");
  const auto old = CredentialOf("agent");
  const Finished done = Mapctl("renew keys");
  EXPECT_THAT(done.output + done.errors, Not(HasSubstr("mapperd.toml")));
  EXPECT_NE(CredentialOf("agent")->tls().key, old->tls().key);
  EXPECT_TRUE(Accepts(*old, *CredentialOf("candidate-a")));
  EXPECT_TRUE(Accepts(*CredentialOf("candidate-a"), *old));
}

TEST_F(IssueTest, AddingCandidatesKeepsWhatTheAdminEdited) {
  Mapctl("init alpha keys --candidates a --mode route");
  const auto old = CredentialOf("agent");
  const std::string edited = FileText("keys/candidate-a/mapperd.toml") + "hold_down = \"5s\"\n";
  WriteFile("keys/candidate-a/mapperd.toml", edited);
  EXPECT_THAT(Mapctl("renew keys --add-candidates b,c").errors,
              HasSubstr("candidate-a/mapperd.toml is left as it is"));
  EXPECT_EQ(FileText("keys/candidate-a/mapperd.toml"), edited);
  EXPECT_THAT(SettingsOf("agent").candidates, ElementsAre("a:7473", "b:7473", "c:7473"));
  EXPECT_EQ(SettingsOf("candidate-c").mode, Mode::kRoute);
  EXPECT_TRUE(Accepts(*old, *CredentialOf("candidate-c")));

  Mapctl("renew keys --add-candidates d");
  EXPECT_THAT(SettingsOf("candidate-d").etcd, ElementsAre("a:2379", "b:2379", "c:2379"));
}

TEST_F(IssueTest, AChangeOfAuthorityTakesThreeSteps) {
  Mapctl("init alpha keys --candidates a");
  const auto leaked = CredentialOf("agent");
  for (const std::string step : {"trust-both", "trust-both", "switch", "switch", "drop-old"}) {
    const auto before = CredentialOf("candidate-a");
    EXPECT_TRUE(Accepts(*before, *leaked)) << step;
    const std::string output = Mapctl("renew keys --authority " + step).output;
    EXPECT_EQ(output.find("still trusted") == output.npos, step == "drop-old");
    EXPECT_TRUE(Accepts(*before, *CredentialOf("agent"))) << step;
    EXPECT_TRUE(Accepts(*CredentialOf("agent"), *before)) << step;
  }
  EXPECT_FALSE(Accepts(*CredentialOf("candidate-a"), *leaked));
}

}  // namespace
}  // namespace mapperd::test
