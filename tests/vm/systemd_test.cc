// Tests the package, its units and mapctl prove, under real systemd and with a Soft-RoCE device.
// Booting is slow, so everything is in one test.
#include "core/fabric/generate.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "mapperd/store/store.h"
#include "tests/vm/guest.h"
#include "tools/sim/credentials.h"

namespace mapperd {
namespace {

// An expiry that is near enough for the coordinator to announce it. The announcement proves that
// the agent has read the credential with this expiry.
const Time kSoon = std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now()) +
                   kExpiryNoticePeriod / 2;

// The agent is the plain unit. Its candidate is on the same machine, as an instance of the
// template.
void WriteFiles(const std::filesystem::path& root) {
  const test::ScratchDir issued;
  test::Credentials credentials(issued.path());
  const auto configure = [&](const std::string& name, const std::filesystem::path& credential,
                             int port) {
    const std::filesystem::path folder = root / "etc" / name;
    std::filesystem::create_directories(folder);
    std::filesystem::copy(credential, folder / "credential.pem");
    ASSERT_TRUE(ReplaceFile(folder / "mapperd.toml",
                            fmt::format("cluster = 'test'\ncandidates = ['127.0.0.1:7473']\n"
                                        "credential = '/etc/{}/credential.pem'\n"
                                        "listen = '127.0.0.1:{}'\nadmin_group = 'staff'\n",
                                        name, port))
                    .ok());
  };
  configure("mapperd", credentials.Agent(), 7474);
  configure("mapperd-b", credentials.Candidate("localhost"), 7473);
  std::filesystem::copy(credentials.Agent(kSoon), root / "etc/mapperd/next.pem");

  std::filesystem::create_directories(root / "usr/local/bin");
  std::filesystem::copy(test::Built("examples/mapclient_lookup"), root / "usr/local/bin");
  std::filesystem::copy(test::Built("test-bin/rdma_send"), root / "usr/local/bin");

  // There is no fabric here, so the candidate finds its map in its store.
  Map map{.cluster = "test", .epoch = Epoch{7}, .fabric = FatTree2(4)};
  map.routing.routes = Align({}, map.fabric);
  std::filesystem::create_directories(root / "var/lib/mapperd-b");
  ASSERT_EQ(OpenSqliteStore(root / "var/lib/mapperd-b").value()->Commit({}, map, {map.epoch}),
            absl::OkStatus());
}

class SystemdTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root, to build the virtual machine's disk";
    const test::ScratchDir files;
    ASSERT_NO_FATAL_FAILURE(WriteFiles(files.path()));
    guest_.emplace(files.path());
  }
  void TearDown() override {
    if (guest_ && HasFailure()) std::cerr << Ask("journalctl -u 'mapperd*' -n 120") << '\n';
  }

  std::string Ask(const std::string& line) { return guest_->Run(line); }
  void Do(const std::string& line) { EXPECT_EQ(Ask(line), "") << line; }
  void Await(const std::string& line) { EXPECT_EQ(guest_->Await(line), "") << line; }
  void AwaitLog(const std::string& pattern, const char* unit = "mapperd-agent") {
    Await(fmt::format("journalctl -u {} -o cat | grep '{}'", unit, pattern));
  }
  std::string Show(const std::string& unit, const std::string& property) {
    return Ask(fmt::format("systemctl show -P {} {}", property, unit));
  }

  void Dpkg(const std::string& words) {
    EXPECT_THAT(Ask("dpkg --force-depends --force-confold " + words),
                testing::Not(testing::HasSubstr(" (status ")));
  }

  void Install() {
    Dpkg("--install /packages/*");
    EXPECT_EQ(Show("mapperd", "ActiveState,UnitFileState"), "inactive\ndisabled");
    Do("usermod -aG staff mapperd; chmod -R go= /etc/mapperd*");
    Do("systemd-analyze verify --man=no mapperd{,-agent}{,@b}.service mapperd-files{,@b}.path");
    // The threshold allows an exposure of 2.0 on systemd's scale of 10.
    Do("systemd-analyze security --threshold=20 mapperd{,-agent}{,@b}.service >/dev/null");
  }

  void ExpectUnprivileged(const std::string& unit) {
    const std::string pid = Show(unit, "MainPID");
    EXPECT_EQ(Ask(fmt::format("stat -c %U /proc/{0}; grep CapEff /proc/{0}/status", pid)),
              "mapperd\nCapEff:\t0000000000000000");
  }

  // Whether the unit's daemon could open `device`: with its groups, and in its control group.
  bool MayOpen(const std::string& unit, const std::string& device) {
    return Ask(fmt::format(
                   "groups=$(awk '/^Groups/ {{ $1 = \"\"; print }}' /proc/{0}/status); "
                   "echo $BASHPID >/sys/fs/cgroup$(cut -c 4- /proc/{0}/cgroup)/cgroup.procs; "
                   "exec setpriv --reuid mapperd --regid mapperd --groups "
                   "$(echo $groups | tr ' ' ,) sh -c ': <>/dev/infiniband/{1}'",
                   Show(unit, "MainPID"), device))
        .empty();
  }

  void AnAgentFollowsALateAdapter() {
    Do("systemctl start mapperd-agent");
    ExpectUnprivileged("mapperd-agent");
    Do("modprobe rdma_rxe; ip link add d0 address 02:00:00:00:00:07 type dummy; ip link set d0 up");
    Do("rdma link add rxe0 type rxe netdev d0");
    AwaitLog("rxe0 port 1 (0x000000fffe000007) is Active");
    Do("ip link set d0 down");
    AwaitLog("rxe0 port 1 .* is Down");
    Do("rdma link delete rxe0");
    AwaitLog("rxe0 port 1 .* is gone");
    Do("ip link set d0 up; rdma link add rxe1 type rxe netdev d0");
    AwaitLog("rxe1 port 1 .* is Active");
  }

  // As an ordinary user. The packets leave by the dummy interface, which drops them.
  void ProveFindsWhoseRdmaTrafficItIs() {
    using testing::ContainsRegex;
    constexpr char kUser[] = "setpriv --reuid nobody --regid nogroup --clear-groups";
    const auto start = [&](const char* command) {
      return Ask(
          fmt::format("rm -f /tmp/out; {} {} >/tmp/out 2>&1 & "
                      "until [[ -s /tmp/out ]]; do sleep 0.1; done; echo $!",
                      kUser, command));
    };
    const auto mapctl = [&](const std::string& words) {
      return Ask(fmt::format("{} mapctl {}", kUser, words));
    };
    Do("echo 1 >/proc/sys/net/ipv6/conf/d0/disable_ipv6");  // It would solicit routers there.
    Do("ip address add 10.75.0.1/24 dev d0");
    // With no ARP the peer would get our own MAC address, and Soft-RoCE would loop the packets
    // back.
    Do("ip link set d0 arp on; ip neighbour replace 10.75.0.2 lladdr 02:00:00:00:00:08 dev d0");
    Await("grep -qs ffff:0a4b:0001 /sys/class/infiniband/rxe1/ports/1/gids/?");

    // A datagram takes 1066 bytes with its headers. The second job finds the counters in use.
    EXPECT_THAT(mapctl("exec --prove -- rdma_send 10.75.0.2 500"),
                ContainsRegex(" 533 kB +0 B +0 B\nOn the fabric"));
    EXPECT_THAT(mapctl("exec --prove -- rdma_send 10.75.0.2 1"),
                ContainsRegex(" 1.07 kB +0 B +0 B\nOn the fabric"));

    const std::string sender = start("rdma_send 10.75.0.2 -1");
    const std::string bystander = start("sh -c 'echo ready; exec sleep 600'");
    EXPECT_THAT(mapctl("prove --for 2s " + sender),
                ContainsRegex(" kB +0 B +0 B\nOn the fabric.*seen.$"));
    EXPECT_THAT(mapctl("prove " + bystander),
                ContainsRegex(" 0 B +0 B +0 B\nNot proven.*status 3"));

    const std::string second = start("rdma_send 10.75.0.2 -1");
    EXPECT_THAT(mapctl("prove " + sender),
                ContainsRegex(" kB \\(shared\\) +0 B +0 B +others have queue pairs on rxe1:1"));
    Do(fmt::format("kill {} {} {}", sender, bystander, second));
  }

  void ACandidateRunsFromTheTemplate() {
    Do("systemctl start mapperd@b; udevadm settle");
    ExpectUnprivileged("mapperd@b");
    EXPECT_TRUE(MayOpen("mapperd@b", "umad0"));
    EXPECT_FALSE(MayOpen("mapperd-agent", "umad0"));
    EXPECT_EQ(Ask("stat -c '%G %a' /run/mapperd-b/admin.sock"), "staff 660");
    Await(std::string(kReadsTheMap));
    Do("test ! -e /var/lib/mapperd/maps.db");
  }

  void ALateHostNameIsSeen() {
    Do("echo node7.example.org >/proc/sys/kernel/hostname");
    Await("{ MAPPERD_RUN_DIR=/run/mapperd-b mapctl nodes || true; } | grep 'node7 .*agent'");
  }

  void TheNewCredentialIsInForce() {
    AwaitLog(FormatDate(kSoon), "mapperd@b");
    EXPECT_EQ(Ask("stat -c '%U:%G %a' /etc/mapperd/credential.pem"), "root:mapperd 640");
    EXPECT_EQ(Show("mapperd-agent", "NRestarts"), "0");
  }

  void TheWatchdogRestartsAStoppedDaemon() {
    Do("mkdir /etc/systemd/system/mapperd-agent.service.d; printf '[Service]\\nWatchdogSec=6s' "
       ">/etc/systemd/system/mapperd-agent.service.d/impatient.conf; systemctl daemon-reload");
    Do("systemctl restart mapperd-agent");
    Await("systemctl show -P WatchdogTimestampMonotonic mapperd-agent | grep -vx " +
          Show("mapperd-agent", "WatchdogTimestampMonotonic"));
    EXPECT_EQ(Show("mapperd-agent", "NRestarts"), "0");
    Do("kill -STOP " + Show("mapperd-agent", "MainPID"));
    AwaitLog("Watchdog timeout");
    Await(
        "systemctl show mapperd-agent -P NRestarts | grep -x 1 && systemctl is-active "
        "mapperd-agent");
  }

  void AnUpgradeRestartsOnlyWhatRuns() {
    const std::string agent = Show("mapperd-agent", "MainPID");
    const std::string candidate = Show("mapperd@b", "MainPID");
    Dpkg("--install /packages/mapperd_*");
    EXPECT_THAT(Show("mapperd-agent", "MainPID"), testing::Not(testing::AnyOf(agent, "0")));
    EXPECT_THAT(Show("mapperd@b", "MainPID"), testing::Not(testing::AnyOf(candidate, "0")));
    EXPECT_EQ(Show("mapperd", "ActiveState"), "inactive");
  }

  void TheMapOutlivesTheDaemons() {
    Do("systemctl stop mapperd-agent mapperd@b");
    EXPECT_EQ(Show("mapperd-agent", "Result"), "success");
    Do(std::string(kReadsTheMap) + " >/dev/null");
  }

  void ADisklessAgentStarts() {
    Do("mount -t tmpfs -o ro none /var; systemctl start mapperd-agent");
    Do(std::string(kReadsTheMap) + " >/dev/null");
    Do("umount /var");
  }

  void RemovingStopsTheDaemons() {
    Do("systemctl start mapperd@b");
    Dpkg("--remove mapperd");
    EXPECT_EQ(Show("mapperd-agent", "ActiveState"), "inactive");
    EXPECT_EQ(Show("mapperd@b", "ActiveState"), "inactive");
  }

  static constexpr std::string_view kReadsTheMap =
      "setpriv --reuid nobody --regid nogroup --clear-groups mapclient_lookup node0001";

  std::optional<test::Guest> guest_;
};

TEST_F(SystemdTest, TheInstalledUnitsKeepANodeServed) {
  ASSERT_NO_FATAL_FAILURE(Install());
  AnAgentFollowsALateAdapter();
  ProveFindsWhoseRdmaTrafficItIs();
  Do("mv /etc/mapperd/next.pem /etc/mapperd/credential.pem");  // Only root can read it.
  ACandidateRunsFromTheTemplate();
  ALateHostNameIsSeen();
  TheNewCredentialIsInForce();
  AnUpgradeRestartsOnlyWhatRuns();
  TheWatchdogRestartsAStoppedDaemon();
  TheMapOutlivesTheDaemons();
  ADisklessAgentStarts();
  RemovingStopsTheDaemons();
}

}  // namespace
}  // namespace mapperd
