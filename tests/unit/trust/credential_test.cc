#include "common/trust/credential.h"

#include <gmock/gmock.h>
#include <openssl/err.h>

#include "absl/strings/str_replace.h"
#include "common/base/files.h"
#include "common/trust/authority.h"
#include "common/trust/pem.h"
#include "tools/sim/credentials.h"
#include "tools/sim/files.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using std::chrono::days;
using test::kInTheFuture;
using test::kInThePast;
using ::testing::HasSubstr;
using ::testing::Optional;

std::shared_ptr<const Credential> Issue(const Authority& authority, Role role,
                                        Time expires_at = kInTheFuture) {
  return Credential::Parse("file", authority.Issue(role, "head1", expires_at)).value();
}

template <typename T>
std::string Why(const absl::StatusOr<T>& result) {
  return result.status().ToString();
}

bool Accepts(const Credential& judge, const Credential& peer) {
  return judge.CheckPeer(peer.tls().certificate, std::nullopt).ok();
}

class CredentialTest : public ::testing::Test {
 protected:
  const Authority authority_ = Authority::Create("alpha");
  const std::shared_ptr<const Credential> candidate_ = Issue(authority_, Role::kCandidate);
  const std::shared_ptr<const Credential> agent_ = Issue(authority_, Role::kAgent);
};

TEST_F(CredentialTest, PeersLearnWhoHoldsACertificate) {
  const Identity peer = agent_->CheckPeer(candidate_->tls().certificate, Time{}).value();
  EXPECT_EQ(peer.cluster, "alpha");
  EXPECT_EQ(peer.role, Role::kCandidate);
  EXPECT_EQ(peer.name, "head1");
  EXPECT_EQ(peer.expires_at, kInTheFuture);
  EXPECT_EQ(candidate_->CheckPeer(agent_->tls().certificate, Time{}).value().role, Role::kAgent);
}

TEST_F(CredentialTest, StrangersAreRefusedWithTheCause) {
  const auto of = [](const char* cluster) {
    return Issue(Authority::Create(cluster), Role::kCandidate)->tls().certificate;
  };
  const std::pair<std::string, const char*> strangers[] = {
      {of("beta"), "of cluster beta, not of alpha"},
      {of("alpha"), "unknown authority"},
      {authority_.IssueForEtcd("head1", kInTheFuture).certificate, "an etcd member's"},
      {agent_->tls().etcd_authorities, "an authority's"},
      {agent_->tls().certificate + candidate_->tls().certificate, "one certificate"},
      {"", "one certificate"},
      {FormatPem(kCertificateLabel, "nonsense"), "damaged"},
  };
  for (const auto& [certificate, cause] : strangers) {
    const auto verdict = agent_->CheckPeer(certificate, std::nullopt);
    EXPECT_TRUE(absl::IsPermissionDenied(verdict.status())) << cause;
    EXPECT_THAT(Why(verdict), HasSubstr(cause));
    EXPECT_EQ(ERR_peek_error(), 0) << cause;
  }
}

TEST_F(CredentialTest, NeitherAnAgentNorItsAuthorityCanMakeACandidate) {
  const PemFile agent = ParsePem("", authority_.Issue(Role::kAgent, "a", kInTheFuture)).value();
  const PemFile keys = ParsePem("", authority_.Pem()).value();
  const auto passes = [&](const KeyPair& issuer) {
    const Subject claim = {"alpha", HolderKind::kCandidate, false, "head1", kInTheFuture};
    return agent_->CheckPeer(Certificate::Issue(claim, agent.keys[0], &issuer).Pem(), {}).ok();
  };
  EXPECT_FALSE(passes({agent.keys[0], agent.holders[0]}));
  EXPECT_FALSE(passes({agent.keys[0], keys.authorities[1]}));
  EXPECT_FALSE(passes({keys.keys[0], keys.authorities[0]}));
  EXPECT_TRUE(passes({keys.keys[1], keys.authorities[1]}));
}

TEST_F(CredentialTest, DatesCountOnlyWhenATimeIsGiven) {
  const auto old = Issue(authority_, Role::kCandidate, kInThePast);
  EXPECT_TRUE(Accepts(*agent_, *old));
  EXPECT_TRUE(agent_->CheckPeer(old->tls().certificate, kInThePast).ok());
  EXPECT_THAT(Why(agent_->CheckPeer(old->tls().certificate, kInThePast + 1s)),
              HasSubstr("candidate head1 expired on 2001-01-01"));
  EXPECT_TRUE(agent_->CheckSignature(old->signer(), "map", old->Sign("map")).ok());
}

TEST_F(CredentialTest, ExpiryIsAnnouncedAhead) {
  const Identity& agent = agent_->identity();
  EXPECT_EQ(ExpiryNotice(agent, kInTheFuture - days(91)), std::nullopt);
  EXPECT_THAT(ExpiryNotice(agent, kInTheFuture - days(90)),
              Optional(HasSubstr("the agents' credential expires on 2090-01-01")));
  EXPECT_THAT(ExpiryNotice(agent, kInTheFuture + days(1)), Optional(HasSubstr("expired on")));
}

TEST_F(CredentialTest, OnlyACandidatesSignatureOfTheseBytesCounts) {
  const std::string signature = candidate_->Sign("map");
  const std::string& signer = candidate_->signer();
  EXPECT_EQ(agent_->CheckSignature(signer, "map", signature).value().name, "head1");
  const auto other = Issue(authority_, Role::kCandidate);
  const auto stranger = Issue(Authority::Create("alpha"), Role::kCandidate);
  for (const auto& verdict : {
           agent_->CheckSignature(signer, "mop", signature),
           agent_->CheckSignature(signer, "map", signature + "x"),
           agent_->CheckSignature(signer, "map", std::string(kSignatureBytes, '\0')),
           agent_->CheckSignature(signer, "map", other->Sign("map")),
           agent_->CheckSignature(signer + "x", "map", signature),
           agent_->CheckSignature("", "map", signature),
           agent_->CheckSignature(agent_->signer(), "map", agent_->Sign("map")),
           agent_->CheckSignature(stranger->signer(), "map", stranger->Sign("map")),
       }) {
    EXPECT_TRUE(absl::IsPermissionDenied(verdict.status())) << Why(verdict);
  }
}

// One signature in 128 has a half that starts with a zero byte.
TEST_F(CredentialTest, SignaturesKeepTheirLeadingZeros) {
  std::string signature;
  do {
    signature = candidate_->Sign("map");
    ASSERT_EQ(signature.size(), 64);
  } while (signature[0] != 0 && signature[32] != 0);
  EXPECT_TRUE(agent_->CheckSignature(candidate_->signer(), "map", signature).ok());
}

TEST_F(CredentialTest, AFileReadsTheSameHoweverItWasSaved) {
  const std::string text = authority_.Issue(Role::kAgent, "a", kInTheFuture);
  const auto clean = Credential::Parse("file", text).value();
  for (const std::string& saved :
       {absl::StrReplaceAll(text, {{"\n", "\r\n"}}), absl::StrReplaceAll(text, {{"\n", " \n\n  "}}),
        "\xef\xbb\xbf" + text.substr(text.find("-----")), text.substr(0, text.size() - 1)}) {
    const auto read = Credential::Parse("file", saved).value();
    EXPECT_EQ(read->tls().key, clean->tls().key);
    EXPECT_EQ(read->tls().authorities, clean->tls().authorities);
  }
}

TEST_F(CredentialTest, AWrongFileIsRefusedWithTheCause) {
  const std::string text = authority_.Issue(Role::kAgent, "a", kInTheFuture);
  const Credential::Tls& tls = agent_->tls();
  const std::string trusted = tls.authorities + tls.etcd_authorities;
  const std::pair<std::string, const char*> files[] = {
      {"", "file is not a credential: it must hold one key"},
      {text.substr(0, 300), "file:2: this block has no END line"},
      {text.substr(300), "has no BEGIN line"},
      {text + text, "has 2 and 2"},
      {authority_.Pem(), "must stay off the nodes"},
      {candidate_->tls().key + tls.certificate + trusted, "does not belong"},
      {tls.key + tls.certificate + tls.authorities, "the etcd authority is missing"},
      {text + Issue(Authority::Create("beta"), Role::kAgent)->tls().authorities, "two clusters"},
      {FormatPem("ENCRYPTED PRIVATE KEY", "x"), "file:1: this is neither"},
      {std::string(kMaxPemBytes + 1, '\n'), "limit"},
  };
  for (const auto& [file, cause] : files) {
    EXPECT_THAT(Why(Credential::Parse("file", file)), HasSubstr(cause));
  }
  EXPECT_THAT(Why(Authority::Parse("file", text)), HasSubstr("does not hold an authority's keys"));
}

TEST_F(CredentialTest, DamageToAnyLineIsNoticed) {
  const std::string text = authority_.Issue(Role::kCandidate, "head1", kInTheFuture);
  for (std::size_t end = text.find('\n'); end + 1 < text.size(); end = text.find('\n', end + 1)) {
    std::string damaged = text;
    damaged[end + 1] = damaged[end + 1] == 'A' ? 'g' : 'A';
    EXPECT_FALSE(Credential::Parse("file", damaged).ok()) << end;
    EXPECT_FALSE(Credential::Parse("file", text.substr(0, end)).ok()) << end;
  }
}

TEST_F(CredentialTest, NeighbouringStagesOfAChangeOfAuthorityAcceptEachOther) {
  Authority authority = authority_;
  std::shared_ptr<const Credential> before = candidate_;
  for (const auto stage :
       {Authority::Stage::kTrustBoth, Authority::Stage::kSwitched, Authority::Stage::kSettled}) {
    authority = Authority::Parse("file", authority.AtNextStage().Pem()).value();
    EXPECT_EQ(authority.stage(), stage);
    const auto after = Issue(authority, Role::kCandidate);
    EXPECT_TRUE(Accepts(*before, *after));
    EXPECT_TRUE(Accepts(*after, *before));
    before = after;
  }
  EXPECT_FALSE(Accepts(*before, *candidate_));
  EXPECT_FALSE(Accepts(*before, *agent_));
  EXPECT_FALSE(before->CheckSignature(candidate_->signer(), "map", candidate_->Sign("map")).ok());
}

TEST(KeyringTest, TakesUpOnlyAFitReplacement) {
  const test::ScratchDir scratch;
  test::Credentials cluster(scratch.path());
  const std::filesystem::path path = cluster.Agent(kInThePast);
  const auto keyring = test::OpenKeyring(path);
  const auto first = keyring->current();
  EXPECT_TRUE(keyring->Refresh().ok());
  ASSERT_TRUE(ReplaceFile(scratch / "empty", "").ok());
  const std::pair<std::filesystem::path, const char*> unfit[] = {
      {scratch / "empty", "is not a credential"},
      {cluster.Candidate("head1"), "another role"},
      {test::Credentials(scratch.path(), "beta").Agent(), "is of cluster beta"},
      {test::Credentials(scratch.path()).Agent(), "shares no authority"},
  };
  for (const auto& [file, cause] : unfit) {
    std::filesystem::rename(file, path);
    EXPECT_THAT(keyring->Refresh().ToString(), HasSubstr(cause));
    EXPECT_THAT(keyring->Refresh().ToString(), HasSubstr(cause)) << "until it is mended";
  }
  std::filesystem::remove(path);
  EXPECT_TRUE(absl::IsNotFound(keyring->Refresh()));
  EXPECT_EQ(keyring->current(), first);

  std::filesystem::rename(cluster.Agent(), path);
  EXPECT_TRUE(keyring->Refresh().ok());
  EXPECT_EQ(keyring->current()->identity().expires_at, kInTheFuture);
}

}  // namespace
}  // namespace mapperd
