// The directory of port names, with real daemons and with jobs that are processes of their own.
#include <future>

#include "common/base/listener.h"
#include "fmt/core.h"
#include "mapclient_names.h"
#include "mapperd/requests/published_names.h"
#include "tests/cluster/cluster_test.h"
#include "tests/support/as_user.h"

namespace mapperd::test {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kRoot = 0;
constexpr uid_t kDaemon = 1;
constexpr uid_t kNobody = 65534;
constexpr uid_t kNameless = 54321;

std::string Said(mapc_status status) { return std::to_string(status); }
const std::string kOk = Said(MAPC_OK);
const std::string kUnknown = Said(MAPC_ERR_UNKNOWN_NAME);
const std::string kTaken = Said(MAPC_ERR_NAME_TAKEN);

// See names_user_main.cc.
class Job {
 public:
  Job(const fs::path& run_dir, uid_t user, std::vector<std::string> prefix = {}) {
    prefix.insert(prefix.end(), {Built("test-bin/names-user"), run_dir, std::to_string(user)});
    process_ = Must(Process::StartWithConsole({.argv = prefix}));
  }
  Job(const ClusterNode& node, uid_t user, std::vector<std::string> prefix = {})
      : Job(node.run_dir(), user, std::move(prefix)) {}

  std::string operator()(const std::string& line) { return Must(process_->Ask(line, "\n")); }
  void Kill() {
    process_->Signal(SIGKILL);
    process_->Wait();
  }

 private:
  std::optional<Process> process_;
};

class NamesTest : public ClusterTest {
 protected:
  void SetUp() override { SKIP_UNLESS_ROOT(); }

  void Start(ClusterOptions options) {
    Make(std::move(options)).BringUp();
    fs::permissions(head().run_dir().parent_path().parent_path(), fs::perms::others_exec,
                    fs::perm_options::add);
  }
  void WaitForAnswer(Job& job, const std::string& line, const std::string& answer) {
    cluster().WaitFor(line, [&] { return job(line) == answer; });
  }
};

TEST_F(NamesTest, UsersPublishLookUpAndWithdraw) {
  Start(WithSqlite(10));  // Two levels.
  const Epoch epoch = head().ServedEpoch();
  Job server(agent(0), kNobody);
  Job client(agent(9), kNobody);
  Job other(agent(9), kDaemon);
  Job root(head(), kRoot);

  const std::string descriptors = server("descriptors");
  auto waiting = std::async(std::launch::async, [&] { return client("lookup ocean - -1"); });
  ASSERT_EQ(server("publish ocean tag#0$port#1 0"), kOk);
  for (ClusterNode& node : cluster().nodes()) {
    EXPECT_EQ(Job(node, kNobody)("lookup ocean - 0"), "tag#0$port#1") << node.name();
  }
  EXPECT_EQ(waiting.get(), "tag#0$port#1");
  EXPECT_EQ(client("lookup test/ocean nobody 0"), "tag#0$port#1");
  EXPECT_EQ(client("lookup elsewhere/ocean - -1"), Said(MAPC_ERR_UNKNOWN_CLUSTER));
  EXPECT_EQ(client("lookup ice - 50"), kUnknown);
  EXPECT_EQ(client("publish ocean mine 0"), kTaken);
  EXPECT_EQ(client("withdraw ocean"), kUnknown) << "it is another node's";

  for (Job* stranger : {&other, &root}) {
    EXPECT_EQ((*stranger)("lookup ocean - 0"), kUnknown);
    EXPECT_EQ((*stranger)("lookup ocean nobody 0"), kUnknown);
  }
  EXPECT_EQ(Job(agent(0), kDaemon)("withdraw ocean"), kUnknown);
  AsUser(kDaemon, kDaemon, [&] {
    EXPECT_TRUE(absl::IsPermissionDenied(
        ReadFile(agent(0).run_dir() / "names/holdings", 1 << 20).status()));
    EXPECT_THROW(fs::directory_iterator(agent(0).run_dir() / "tethers"), fs::filesystem_error);
  });
  EXPECT_EQ(other("publish ocean for-all 1"), kOk);
  EXPECT_EQ(client("lookup ocean daemon 0"), "for-all");
  EXPECT_EQ(client("lookup ocean - 0"), "tag#0$port#1");
  EXPECT_EQ(root("publish own \x1b[2J 0"), kOk);
  const std::string table = Mapctl(agent(3), {"names"});
  EXPECT_THAT(table, testing::ContainsRegex("ocean +daemon +agent10 +yes .* for-all\nown +root"));
  EXPECT_THAT(table, Not(testing::AnyOf(HasSubstr("nobody"), HasSubstr("\x1b"))));
  EXPECT_THAT(Mapctl(agent(3), {"names", "test", "--json"}),
              HasSubstr(R"({"host":"agent10","name":"ocean","port":"for-all","published_at":"2)"));

  EXPECT_EQ(server("withdraw ocean"), kOk);
  EXPECT_EQ(client("lookup ocean - 0"), kUnknown);
  EXPECT_EQ(server("descriptors"), descriptors);

  // Of rivals on all nodes, one wins.
  std::deque<Job> rivals;
  std::vector<std::future<std::string>> claims;
  for (ClusterNode& node : cluster().nodes()) rivals.emplace_back(node, kNameless);
  claims.reserve(rivals.size());
  for (Job& rival : rivals) {
    claims.push_back(std::async(std::launch::async, [&] { return rival("publish lead me 0"); }));
  }
  std::multiset<std::string> outcomes;
  for (auto& claim : claims) outcomes.insert(claim.get());
  EXPECT_EQ(outcomes.count(kOk), 1);
  EXPECT_EQ(outcomes.count(kTaken), rivals.size() - 1);

  // One user takes all that a user can, and the next is still served.
  const std::string limit = Said(MAPC_ERR_LIMIT);
  EXPECT_EQ(server(fmt::format("publish {:x<129} port 0", "")), limit);
  EXPECT_EQ(server(fmt::format("publish long {:x<1025} 0", "")), limit);
  EXPECT_EQ(server("publish a/b port 0"), Said(MAPC_ERR_INVALID));
  const std::string longest(MAPC_MAX_PORT_NAME, 'p');
  EXPECT_EQ(server(fmt::format("publish {:x<128} {} 0", "", longest)), kOk);
  EXPECT_EQ(client(fmt::format("lookup {:x<128} - 0", "")), longest);
  for (std::size_t i = 1; i <= requests::kUserOnNodeQuota.entries; ++i) {
    EXPECT_EQ(server(fmt::format("publish n{} port 0", i)),
              i < requests::kUserOnNodeQuota.entries ? kOk : limit);
  }
  std::vector<Descriptor> idle;
  AsUser(kNobody, kNobody, [&] {
    while (idle.size() < 300) idle.push_back(Must(Dial(agent(0).run_dir() / requests::kSocket)));
  });
  EXPECT_EQ(Job(agent(0), kDaemon)("publish n1 port 0"), kOk);

  EXPECT_EQ(head().ServedEpoch(), epoch);
}

TEST_F(NamesTest, ANameLastsAsLongAsItsProcessThroughAnyRestart) {
  SKIP_WITHOUT_NAMESPACES();
  Start({.etcd_members = 1, .candidates = 2, .agents = 3});
  Job client(agent(2), kNobody);

  Job parent(agent(0), kNobody);
  ASSERT_EQ(parent("publish forked port 0"), kOk);
  const pid_t child = std::stoi(parent("fork"));
  parent.Kill();
  WaitForAnswer(client, "lookup forked - 0", kUnknown);
  EXPECT_EQ(kill(child, 0), 0);

  Job contained(agent(0), kRoot, {"unshare", "--pid", "--kill-child"});
  Job lasting(agent(0), kNobody);
  Job brief(agent(0), kNobody);
  Job on_head(head(), kNobody);
  Job doomed(agent(1), kNobody);
  ASSERT_EQ(contained("publish contained port 1"), kOk);
  ASSERT_EQ(lasting("publish lasting first 0"), kOk);
  ASSERT_EQ(brief("publish brief port 0"), kOk);
  ASSERT_EQ(on_head("publish on-head port 0"), kOk);
  ASSERT_EQ(doomed("publish doomed port 0"), kOk);

  agent(0).Kill();
  EXPECT_EQ(lasting("publish more port 0"), Said(MAPC_ERR_NO_DAEMON));
  brief.Kill();
  agent(0).Start();
  EXPECT_EQ(lasting("lookup lasting - -1"), "first");
  WaitForAnswer(client, "lookup brief - 0", kUnknown);
  EXPECT_EQ(client("lookup contained root -1"), "port");
  contained.Kill();
  WaitForAnswer(client, "lookup contained root 0", kUnknown);

  agent(1).Kill();
  WaitForAnswer(client, "lookup doomed - 0", kUnknown);

  ClusterNode& first = cluster().WaitForCoordinator();
  first.Kill();
  cluster().WaitForCoordinator(&first);
  EXPECT_EQ(client("lookup lasting - -1"), "first");
  EXPECT_EQ(client("publish lasting second 0"), kTaken);
  first.Start();
  EXPECT_EQ(client("lookup on-head - -1"), "port");
  lasting.Kill();
  WaitForAnswer(client, "publish lasting second 0", kOk);
}

TEST_F(NamesTest, ASilentCoordinatorFailsEveryRequestBeforeItsClientGivesUp) {
  Start(WithSqlite(1));
  Job first(agent(0), kNobody);
  Job second(agent(0), kDaemon);
  ASSERT_EQ(first("publish ocean port 0"), kOk);
  head().Stop();
  const Clock::time_point start = Clock::now();
  auto publishing = std::async(std::launch::async, [&] { return second("publish ice port 0"); });
  auto listing = std::async(std::launch::async, [&] { return agent(0).Mapctl({"names"}).errors; });
  EXPECT_EQ(first("withdraw ocean"), kOk);
  EXPECT_EQ(publishing.get(), Said(MAPC_ERR_NO_DAEMON));
  EXPECT_THAT(listing.get(), HasSubstr("the coordinator did not answer"));
  EXPECT_LT(Clock::now() - start, requests::kReplyTimeout);
  head().Continue();
}

TEST_F(NamesTest, ADaemonThatIsAloneAnswersItselfWithNoFabric) {
  const ScratchDir scratch;
  Must(ReplaceFile(
      scratch / "mapperd.toml",
      fmt::format("run_dir = '{0}/run'\nstate_dir = '{0}/state'\n", scratch.path().string())));
  const Command command{.argv = {Built("bin/mapperd"), "--config", scratch / "mapperd.toml"},
                        .log = scratch / "log"};
  Process daemon = Must(Process::Start(command));
  Job job(scratch / "run", kRoot);
  ASSERT_TRUE(WaitUntil([&] { return job("publish ocean port 0") == kOk; }));
  EXPECT_EQ(daemon.Stop(), 0);

  daemon = Must(Process::Start(command));
  std::string first_answer;
  ASSERT_TRUE(WaitUntil(
      [&] { return (first_answer = job("lookup ocean - 0")) != Said(MAPC_ERR_NO_DAEMON); }));
  EXPECT_EQ(first_answer, "port");
  std::array<char, 4> small{};
  EXPECT_EQ(mapc_name_lookup((scratch / "run").c_str(), "ocean", nullptr, 0, small.data(), 4),
            MAPC_ERR_LIMIT);
}

}  // namespace
}  // namespace mapperd::test
