// The released credentials. No test here reads the clock, so none fails when they expire.
#include <gmock/gmock.h>

#include "common/trust/authority.h"
#include "common/trust/credential.h"
#include "common/trust/peer_authority.h"
#include "tests/released/released.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

std::string Pem(const std::string& name) { return ReleasedBytes("test-only-credentials/" + name); }

std::shared_ptr<const Credential> Load(const std::string& name) {
  return Credential::Parse(name, Pem(name)).value();
}

TEST(ReleasedCredentialsTest, NameTheirHoldersAndAcceptEachOther) {
  const auto agent = Load("agent.pem");
  const auto candidate = Load("candidate.pem");
  const Identity leader = agent->CheckPeer(candidate->tls().certificate, kTimeOfEpoch36).value();
  EXPECT_EQ(leader.cluster, "test-only");
  EXPECT_EQ(leader.role, Role::kCandidate);
  EXPECT_EQ(leader.name, "127.0.0.1");
  EXPECT_EQ(FormatDate(leader.expires_at), "2036-12-30");
  const Identity follower = candidate->CheckPeer(agent->tls().certificate, kTimeOfEpoch36).value();
  EXPECT_EQ(follower.role, Role::kAgent);
  EXPECT_EQ(follower.name, "agent");
  ASSERT_OK(agent->CheckSignature(candidate->signer(), "a map", candidate->Sign("a map")));
}

TEST(ReleasedCredentialsTest, TheAuthorityRenewsThemAndIsWrittenTheSameToday) {
  const Authority authority = Authority::Parse("authority.pem", Pem("authority.pem")).value();
  EXPECT_EQ(authority.cluster(), "test-only");
  EXPECT_EQ(authority.Pem(), Pem("authority.pem"));
  EXPECT_THAT(Pem("for-peers.pem"), testing::EndsWith(authority.PemForPeers()));

  const std::string text =
      authority.Issue(Role::kCandidate, "head2", kTimeOfEpoch36 + std::chrono::days(1));
  const auto renewed = Credential::Parse("renewed.pem", text).value();
  const auto agent = Load("agent.pem");
  EXPECT_EQ(agent->CheckPeer(renewed->tls().certificate, kTimeOfEpoch36).value().name, "head2");
  ASSERT_OK(renewed->CheckPeer(agent->tls().certificate, kTimeOfEpoch36));
}

TEST(ReleasedCredentialsTest, APeerClusterKnowsOnlyTheCandidate) {
  const std::vector peers = {
      PeerAuthority::Parse("test-only", "for-peers.pem", Pem("for-peers.pem")).value()};
  const auto identify = [&](const std::string& name) {
    return IdentifyPeer(peers, Load(name)->tls().certificate, kTimeOfEpoch36);
  };
  EXPECT_EQ(identify("candidate.pem").value().name, "127.0.0.1");
  EXPECT_TRUE(absl::IsPermissionDenied(identify("agent.pem").status()));
}

}  // namespace
}  // namespace mapperd::test
