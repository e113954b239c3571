#include "common/config/settings.h"

#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kEveryKey[] = R"(# Every key.
cluster = "alpha"
mode = 'route'  # since Monday
state_dir = "/srv/état"
run_dir = "/run/alpha"
host_name = "sm1"
hold_down = "1.5m"
forget_after = "2d"
node_name_map = "/etc/names"
admin_group = "fabric"
history_epochs = 5_000
log_level = "debug"
"adapter" = "mlx5_1"
port=2
m_key = 0xfedc_ba98_7654_3210
probe_window = 4
probe_timeout = "50 ms"
probe_retries = 0
probe_rate = 100
sweep_hold = "0s"
local_sweeps = false
credential = "/etc/c.pem"
candidates = [  # In one rack.
  "head1", "10.0.0.2:7000",
  # "head3",
  "fd00::4", "[fd00::5]:7001",
]
etcd = "head1"
listen = "10.0.0.7"
metrics = "localhost"
lease = "5s"
port_guids = ["0x11", "0002:c903:0008:0e85"]
)";

std::string ErrorOf(const std::string& text) {
  return std::string(ParseSettings("m.toml", text).status().message());
}

TEST(SettingsTest, AnEmptyFileOnlyObserves) {
  const Settings settings = ParseSettings("m.toml", "").value();
  EXPECT_EQ(settings.mode, Mode::kObserve);
  EXPECT_EQ(settings.cluster, "default");
  EXPECT_EQ(settings.hold_down, 10s);
  EXPECT_EQ(settings.forget_after, 720h);
  EXPECT_NE(settings.host_name, "");
}

TEST(SettingsTest, ReadsEveryKey) {
  const Settings want{
      .cluster = "alpha",
      .mode = Mode::kRoute,
      .state_dir = "/srv/état",
      .run_dir = "/run/alpha",
      .host_name = "sm1",
      .hold_down = 90s,
      .forget_after = 48h,
      .node_name_map = "/etc/names",
      .admin_group = "fabric",
      .history_epochs = 5000,
      .log_level = "debug",
      .adapter = "mlx5_1",
      .port = 2,
      .m_key = {0xfedcba9876543210},
      .probe_window = 4,
      .probe_timeout = 50ms,
      .probe_retries = 0,
      .probe_rate = 100,
      .sweep_hold = 0s,
      .local_sweeps = false,
      .credential = "/etc/c.pem",
      .candidates = {"head1:7473", "10.0.0.2:7000", "[fd00::4]:7473", "[fd00::5]:7001"},
      .etcd = {"head1:2379"},
      .listen = "10.0.0.7:7473",
      .metrics = "localhost:9473",
      .lease = 5s,
      .port_guids = {Guid{0x11}, Guid{0x0002c90300080e85}}};
  EXPECT_TRUE(ParseSettings("m.toml", kEveryKey).value() == want);
}

TEST(SettingsTest, FilesFromWindowsGiveTheSame) {
  const std::string crlf = absl::StrReplaceAll(kEveryKey, {{"\n", " \r\n\r\n"}});
  std::string utf16 = "\xff\xfe";
  for (const char latin1 : absl::StrReplaceAll(crlf, {{"é", "\xe9"}})) utf16 += {latin1, '\0'};
  const std::string pasted = absl::StrReplaceAll(kEveryKey, {{" = ", "\u00a0=\u00a0"}});
  for (const std::string& text :
       {pasted, crlf, "\xef\xbb\xbf" + crlf, utf16, "# caf\xe9\n" + crlf}) {
    EXPECT_TRUE(ParseSettings("m.toml", text).value() == *ParseSettings("m.toml", kEveryKey));
  }
}

TEST(SettingsTest, AFaultGetsItsLineItsCauseAndAFix) {
  const std::pair<std::string, const char*> kFaults[] = {
      {"hold_dwon = \"1s\"", "unknown setting 'hold_dwon'; did you mean hold_down?"},
      {"zebra = 1", "the settings are cluster, mode,"},
      {"[mapperd]", "no sections"},
      {"cluster = \"b\"", "already set on line 1"},
      {"mode = \"routing\"", R"(one of "observe", "route"; write it like mode = "route")"},
      {"mode = route", "not valid TOML"},
      {"mode.x = 1", "unknown setting"},
      {"mode", "not valid TOML"},
      {"hold_down = 10", "with a unit"},
      {"hold_down = 10s", R"(write it like hold_down = "10s")"},
      {"hold_down = \"-1s\"", "from 0s to 1d"},
      {"probe_timeout = \"0ms\"", "from 1ms to 1m"},
      {"forget_after = \"99999999999999999999d\"", "to 3650d"},
      {"port = \"1\"", "a whole number from 0 to 254"},
      {"port = 4294967297", "from 0 to 254"},
      {"candidates = [\"a\",\nport = 1", "not valid TOML"},
      {"candidates = [\"a\",\n", "not valid TOML"},
      {R"(candidates = ["a", "a:7473"])", "different addresses"},
      {R"(etcd = ["https://a:2379"])", "as HOST or HOST:PORT"},
      {R"(listen = "a:70000")", "as HOST or HOST:PORT"},
      {R"(port_guids = ["0"])", "GUIDs"},
      {"probe_retries = true", "a whole number"},
      {"host_name = \"../x\"", "letters, digits"},
      {"host_name = \"\"", "letters, digits"},
      {"state_dir = \"/a\\u0000b\"", "a folder's path"},
      {"run_dir = \"/" + std::string(95, 'x') + '"', "at most 95 bytes, to hold sockets"},
  };
  for (const auto& [line, want] : kFaults) {
    EXPECT_THAT(ErrorOf("cluster = \"a\"\n\n" + line),
                testing::AllOf(testing::StartsWith("m.toml:3: "), HasSubstr(want)));
  }
}

constexpr char kCluster[] = "credential = 'c.pem'\ncandidates = 'head1'\n";

TEST(SettingsTest, EveryWayToWriteAPeerInTomlGivesTheSame) {
  for (const std::string peer : {
           "peers.beta.candidates = ['b1']\npeers.beta.authority = 'b#.pem'",
           "[peers.beta]\ncandidates = ['b1']\nauthority = 'b#.pem'",
           "[peers]\n [peers.\"beta\"] # Ours.\n candidates = [\n'b1',\n]\n authority = 'b#.pem'",
           "[peers]\nbeta = { candidates = 'b1', authority = 'b#.pem' }",
           "peers = { beta = { candidates = 'b1', authority = \"b#.pem\" } }  # caf\xe9",
       }) {
    const absl::StatusOr<Settings> read = ParseSettings("m.toml", kCluster + peer);
    ASSERT_TRUE(read.ok()) << peer << '\n' << read.status();
    EXPECT_THAT(read->peers, testing::ElementsAre(PeerCluster{"beta", {"b1:7473"}, "b#.pem"}));
    EXPECT_THAT(read->candidates, testing::ElementsAre("head1:7473"));
  }
}

TEST(SettingsTest, AFaultInASectionGetsItsLineAndAFix) {
  const std::pair<std::string, const char*> kFaults[] = {
      {"[peers.beta]\nmode = 'route'", "m.toml:4: mode is no setting of a peer; move it above"},
      {"[peers.beta]\nauthority = b.pem", R"(write it like authority = "/etc/mapperd/peers/)"},
      {"[peers.beta]\nauthority = 'a'\nauthority = 'b'",
       "m.toml:5: peers.beta.authority is already"},
      {"[peers.beta]\nauthority = 'a'\n[peers.beta]",
       "m.toml:5: this section is misspelt or repeated"},
      {"[peer.beta]\nauthority = 'a'", "m.toml:3: this section is misspelt"},
      {"[[peers]]\nname = 'beta'", "m.toml:3: this section is misspelt"},
      {"[mapperd]\nmode = 'route'", "m.toml:3: the settings have no sections other than"},
  };
  for (const auto& [text, want] : kFaults) EXPECT_THAT(ErrorOf(kCluster + text), HasSubstr(want));
}

TEST(SettingsTest, TheFirstOfSeveralFaultsIsReported) {
  EXPECT_THAT(ErrorOf("port = -1\ncluster = ''\nmode = route"), testing::StartsWith("m.toml:1: "));
}

TEST(SettingsTest, NothingOpensATcpPortWithoutACredential) {
  for (const char* line : {"candidates = 'a'", "listen = 'a'", "etcd = 'a'", "credential = 'c'"}) {
    EXPECT_THAT(ErrorOf(line), HasSubstr("`mapctl init` writes")) << line;
  }
}

TEST(SettingsTest, TheKeyIsReadInEachSpellingAndNeverShown) {
  for (const std::string value : {"0xC0FFEE", "\"0xc0ffee\"", "'c0ffee'", "0xc0ffee# ours"}) {
    EXPECT_EQ(ParseSettings("m.toml", "m_key = " + value).value().m_key.secret, 0xc0ffee) << value;
  }
  for (const char* line :
       {"m_key = 0xc0ffee00000000000", "m_key = c0ffee", "m_key = \"c0ffee", "m_key = 'c0ffeez'",
        "mkey = 0xc0ffee", "m_key 0xc0ffee", "0xc0ffee", "port = 1 m_key = 0xc0ffee"}) {
    EXPECT_THAT(ErrorOf(line), testing::AllOf(HasSubstr("m.toml:1: "), Not(HasSubstr("c0ffee"))));
  }
}

TEST(SettingsTest, ARunDirFromTheEnvironmentMustHoldSocketsToo) {
  setenv("MAPPERD_RUN_DIR", std::string(96, '/').c_str(), 1);
  EXPECT_THAT(ErrorOf(""), HasSubstr("MAPPERD_RUN_DIR is too long"));
  EXPECT_EQ(ErrorOf("run_dir = \"/run/alpha\""), "");
  unsetenv("MAPPERD_RUN_DIR");
}

}  // namespace
}  // namespace mapperd
