// Starts real etcd members from the files that `mapctl init` writes.
#include <gmock/gmock.h>
#include <unistd.h>

#include <array>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/trust/credential.h"
#include "fmt/core.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr int kMembers = 3;
constexpr int kClientPort = 12379;
constexpr int kPeerPort = kClientPort + 1;

std::string TextOf(const fs::path& path) { return ReadFile(path, 1 << 24).value(); }

class EtcdFilesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    Mapctl({"init", "alpha", "keys", "--candidates", "head", "--etcd", Address(0), Address(1),
            Address(2)});
    for (int member = 0; member < kMembers; ++member) {
      Install(member);
      Start(member);
    }
    ASSERT_TRUE(AllTakeWrites(Candidate()));
  }

  // Loopback addresses that no other test has.
  static std::string Host(int member) {
    return fmt::format("127.{}.{}.{}", 1 + getpid() / 256 % 250, getpid() % 256, member + 1);
  }
  static std::string Address(int member, int port = kClientPort) {
    return fmt::format("{}:{}", Host(member), port);
  }
  fs::path Issued(int member) const {
    return scratch_ / fmt::format("keys/etcd-{}@{}", Host(member), kClientPort);
  }
  fs::path Installed(int member) const { return scratch_ / Host(member); }
  fs::path Candidate() const { return scratch_ / "keys/candidate-head/credential.pem"; }

  void Mapctl(std::vector<std::string> argv) const {
    argv.insert(argv.begin(), Built("bin/mapctl"));
    ASSERT_EQ(OutputOf({.argv = argv, .directory = scratch_.path()}).status(), absl::OkStatus());
  }

  void Install(int member) const {
    fs::copy(Issued(member), Installed(member),
             fs::copy_options::overwrite_existing | fs::copy_options::recursive);
  }

  // Reads the settings as systemd would, and changes only the two folders that they name.
  void Start(int member) {
    const std::string root = Installed(member);
    Command command = {.argv = {"etcd"}, .log = Installed(member) / "log"};
    const std::string text = absl::StrReplaceAll(
        TextOf(root + "/etcd"), {{"/etc/etcd", root}, {"/var/lib/etcd", root}, {"\"", ""}});
    for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
      if (line[0] == '#') continue;
      command.environment.insert(
          std::pair<std::string, std::string>(absl::StrSplit(line, absl::MaxSplits('=', 1))));
    }
    members_[member] = Process::Start(command).value();
  }

  // Without a `key`, the client presents no certificate.
  bool Writes(int member, const fs::path& key) const {
    Command put = {{"etcdctl", "--endpoints=https://" + Address(member), "--dial-timeout=1s",
                    "--command-timeout=1s",
                    "--cacert=" + (Installed(member) / "peers.pem").string(), "put", "k", "v"}};
    if (!key.empty()) put.environment = {{"ETCDCTL_CERT", key}, {"ETCDCTL_KEY", key}};
    return OutputOf(put).ok();
  }

  bool AllTakeWrites(const fs::path& key) const {
    return WaitUntil([&] { return Writes(0, key) && Writes(1, key) && Writes(2, key); });
  }

  // Returns etcd's answer to a request for its version, or the TLS error.
  std::string Knock(int port, const fs::path& key) const {
    const Finished done = test::Run({{"curl", "-sS", "--http1.1", "--noproxy", "*", "--cacert",
                                      Installed(0) / "peers.pem", "--cert", key,
                                      "https://" + Address(0, port) + "/version"}})
                              .value();
    return done.output + done.errors;
  }

  void ExpectToRefuse(int port, const fs::path& key) const {
    const auto refusals = [&] {
      return std::vector<std::string>(
                 absl::StrSplit(TextOf(Installed(0) / "log"), "unknown authority"))
          .size();
    };
    const std::size_t before = refusals();
    EXPECT_THAT(Knock(port, key), ::testing::Not(HasSubstr("etcdserver")));
    EXPECT_TRUE(WaitUntil([&] { return refusals() > before; })) << key;
  }

  const ScratchDir scratch_;
  std::array<std::optional<Process>, kMembers> members_;
};

TEST_F(EtcdFilesTest, MembersTakeACandidateAndRefuseAnAgent) {
  const fs::path agent = scratch_ / "keys/agent/credential.pem";
  EXPECT_FALSE(Writes(0, agent));
  EXPECT_FALSE(Writes(0, ""));
  EXPECT_THAT(Knock(kClientPort, Candidate()), HasSubstr("etcdserver"));
  EXPECT_THAT(Knock(kPeerPort, Installed(1) / "member.pem"), HasSubstr("etcdserver"));
  ExpectToRefuse(kClientPort, agent);
  ExpectToRefuse(kPeerPort, agent);
  ExpectToRefuse(kPeerPort, Candidate());
  Mapctl({"init", "alpha", "twin", "--candidates", "head"});
  ExpectToRefuse(kClientPort, scratch_ / "twin/candidate-head/credential.pem");

  EXPECT_EQ(Credential::Parse("", TextOf(Candidate())).value()->tls().etcd_authorities,
            TextOf(Installed(0) / "peers.pem"));
  EXPECT_THAT(TextOf(Installed(0) / "log"), ::testing::Not(HasSubstr("unrecognized environment")));
}

TEST_F(EtcdFilesTest, AMemberTakesUpARenewedCredentialWhileItRuns) {
  Mapctl({"renew", "keys"});
  Install(0);
  const std::string shown = test::Run({{"openssl", "s_client", "-connect", Address(0)}})->output;
  const std::string renewed = TextOf(Issued(0) / "member.pem");
  EXPECT_THAT(shown, HasSubstr(renewed.substr(0, renewed.find("-----END"))));
  EXPECT_TRUE(AllTakeWrites(Candidate()));
}

TEST_F(EtcdFilesTest, TheAuthorityChangesOneMemberAtATime) {
  const fs::path leaked = scratch_ / "leaked.pem";
  const fs::path before = scratch_ / "before.pem";
  fs::copy(Candidate(), leaked);
  for (const char* step : {"trust-both", "switch", "drop-old"}) {
    fs::copy(Candidate(), before, fs::copy_options::overwrite_existing);
    Mapctl({"renew", "keys", "--authority", step});
    for (int member = 0; member < kMembers; ++member) {
      members_[member]->Stop();
      Install(member);
      Start(member);
      ASSERT_TRUE(AllTakeWrites(member == 1 ? before : Candidate())) << step << ' ' << member;
    }
  }
  ExpectToRefuse(kClientPort, leaked);
}

}  // namespace
}  // namespace mapperd::test
