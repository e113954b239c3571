// mapctl against a real Server.
#include "absl/strings/str_split.h"
#include "absl/synchronization/notification.h"
#include "common/codec/codec.h"
#include "core/fabric/find.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/routing/router.h"
#include "tests/unit/api/fake_daemon.h"
#include "tests/unit/mapctl/mapctl_test.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class MapctlDaemonTest : public MapctlTest {
 protected:
  std::filesystem::path Folder() const override { return daemon_.run_dir(); }

  Map MapOf(std::uint64_t epoch) const {
    return {.cluster = "alpha",
            .epoch = Epoch{epoch},
            .mode = Mode::kRoute,
            .changed_at = Time(86'400'500ms),
            .fabric = tree_,
            .routing = RouteFabric(tree_)};
  }

  Process Background(const std::string& words) const {
    Command command = MapctlCommand(Folder(), words);
    command.log = Folder() / "log";
    return Process::Start(command).value();
  }
  bool Logs(const std::string& part) const {
    return WaitUntil([&] { return FileText("log").find(part) != std::string::npos; });
  }

  const Fabric tree_ = FatTree2(4);
  const PortId uplink_ = FindPort(tree_, "leaf001:3").value();
  FakeDaemon daemon_;
};

TEST_F(MapctlDaemonTest, NodesShowsWhoIsBehindLostOrUnheard) {
  daemon_.SetNodes({{"head1", Role::kCandidate, true, true, Epoch{9}, 0, 0ms},
                    {"n\x1b[2J", Role::kAgent, false, true, Epoch{7}, 2, 3s},
                    {"node3", Role::kAgent, false, false, Epoch{4}, 5, 5min},
                    {"node4"}});
  EXPECT_THAT(Json("nodes"), Has({{"nodes.0.role", "\"coordinator\""},
                                  {"nodes.1.state", "\"behind\""},
                                  {"nodes.1.lag", "2"},
                                  {"nodes.2.state", "\"lost\""},
                                  {"nodes.2.last_heard_ms", "300000"},
                                  {"nodes.3.state", "\"unheard\""},
                                  {"nodes.3.epoch", "null"}}));
  EXPECT_THAT(Mapctl("nodes").output,
              testing::AllOf(HasSubstr("n\\x1b[2J"), HasSubstr("5 min ago")));
}

TEST_F(MapctlDaemonTest, StatusShowsEverythingAndFailsOnAProblem) {
  Map map = MapOf(5'000'000'000);
  map.policy = {{uplink_}, {tree_.switches().back()}, true};
  map.holds = {{uplink_, 2}};
  daemon_.Commit(map);
  EXPECT_THAT(Json("status"), Has({{"cluster", R"("alpha")"},
                                   {"mode", R"("route")"},
                                   {"epoch", "5000000000"},
                                   {"installed", "true"},
                                   {"changed_at", R"("1970-01-02T00:00:00.500Z")"},
                                   {"drains.links.0.b.name", R"("spine001")"},
                                   {"holds.0.strikes", "2"}}));
  daemon_.server().SetStatus(
      {.problems = {{ProblemKind::kNoMaster,
                     "no subnet manager",
                     {{Problem::Subject::Type::kPort, "leaf001", {Guid{7}, PortNum{3}}},
                      {Problem::Subject::Type::kHost, "head1"}}}},
       .probes_sent = 7});
  EXPECT_THAT(Json("status", 1),
              Has({{"problems.0", R"("no subnet manager")"},
                   {"problem_details.0.message", R"("no subnet manager")"},
                   {"problem_details.0.kind", R"("no-master")"},
                   {"problem_details.0.severity", R"("critical")"},
                   {"problem_details.0.subjects.0.type", R"("port")"},
                   {"problem_details.0.subjects.0.guid", R"("0x0000000000000007")"},
                   {"problem_details.0.subjects.0.port", "3"},
                   {"problem_details.0.subjects.1.name", R"("head1")"},
                   {"problem_details.0.subjects.1.guid", "null"}}));
  EXPECT_EQ(Mapctl("status", 1).output, R"(Cluster      alpha
Mode         route
Epoch        5000000000, not installed
Changed      1970-01-02 00:00:00
Confirmed    not yet
Role         candidate, with no coordinator
Fabric       6 switches, 8 adapters, 16 links, 8 hosts
Frozen       only repairs move routes, until `mapctl thaw`
Drained      leaf001 port 3 - spine001 port 1
Drained      spine002
Held down    leaf001 port 3 - spine001 port 1, 2 failures
Since start  7 probes sent, 0 blocks written, 0 repaired
PROBLEM      no subnet manager
)");
  EXPECT_THAT(Json("links"), Has({{"links.2.drained", "true"}, {"links.2.held", "true"}}));
}

TEST_F(MapctlDaemonTest, BeforeTheFirstMap) {
  EXPECT_THAT(Mapctl("status").output, HasSubstr("no map yet"));
  ExpectError("hosts", 1, "mapperd has no map yet");
  EXPECT_THAT(Mapctl("status --wait --timeout 100ms", 1).errors, HasSubstr("time"));
}

TEST_F(MapctlDaemonTest, StatusWaitsForADaemonToStartAndInstall) {
  daemon_.Stop();
  Process status = Background("status --wait --json");
  daemon_.Start();
  daemon_.Commit(MapOf(1), {}, false);
  EXPECT_EQ(status.Wait(200ms), std::nullopt);
  daemon_.Commit(MapOf(2));
  EXPECT_EQ(status.Wait(), 0);
  EXPECT_THAT(JsonFields(FileText("log")), Has({{"epoch", "2"}, {"installed", "true"}}));
}

TEST_F(MapctlDaemonTest, WatchOutlivesARestart) {
  daemon_.Commit(MapOf(1), {.cause = "start"});
  Process watch = Background("watch --json --count 3");
  ASSERT_TRUE(Logs("start"));
  daemon_.server().SetStatus({});
  ASSERT_TRUE(Logs("\"installed\":false"));
  daemon_.Stop();
  ASSERT_TRUE(Logs("has gone"));
  daemon_.Start();
  daemon_.Commit(MapOf(2), {.cause = "link down"});
  EXPECT_EQ(watch.Wait(), 0);
  const std::vector<std::string> lines = absl::StrSplit(FileText("log"), '\n', absl::SkipEmpty());
  ASSERT_EQ(lines.size(), 4);
  EXPECT_THAT(JsonFields(lines[3]), Has({{"epoch", "2"}, {"cause", R"("link down")"}}));
}

TEST_F(MapctlDaemonTest, WatchShowsNotInstalledOnlyIfItLasts) {
  daemon_.Commit(MapOf(1), {.cause = "start"});
  Process watch = Background("watch --count 4");
  ASSERT_TRUE(Logs("start"));
  daemon_.server().SetStatus({});
  daemon_.Commit(MapOf(2), {.cause = "link down"}, false);
  daemon_.server().SetStatus({.committed = Epoch{2}, .installed = true});
  ASSERT_TRUE(Logs("link down"));
  daemon_.Commit(MapOf(3), {.cause = "link up"}, false);
  ASSERT_TRUE(Logs("link up"));
  daemon_.server().SetStatus({.committed = Epoch{3}, .installed = true});
  EXPECT_EQ(watch.Wait(), 0);
  const std::vector<std::string> lines = absl::StrSplit(FileText("log"), '\n', absl::SkipEmpty());
  EXPECT_THAT(lines, ElementsAre(HasSubstr("epoch 1  installed"),
                                 HasSubstr("epoch 2  installed  link down"),
                                 HasSubstr("epoch 3  not installed  link up"),
                                 testing::EndsWith("epoch 3  installed")));
}

TEST_F(MapctlDaemonTest, TheKindOfADrainSettlesANameThatAHostAndASwitchShare) {
  FabricBuilder builder;
  const Guid hub = builder.AddSwitch("x", 4);
  const Guid host = builder.AddHost("x");
  builder.Connect(hub, host);
  builder.Connect(hub, builder.AddHost("y"));
  const Fabric fabric = builder.Build();
  daemon_.Commit({.epoch = Epoch{1}, .fabric = fabric, .routing = RouteFabric(fabric)});
  for (const char* words : {"drain switch x", "drain host x", "drain link x:2"}) Mapctl(words);
  ExpectError("drain link x:1", 1, "is ambiguous");
  using testing::Field;
  EXPECT_THAT(daemon_.changes(),
              ElementsAre(Field(&AdminChange::nodes, ElementsAre(hub)),
                          Field(&AdminChange::nodes, ElementsAre(host)),
                          Field(&AdminChange::links, ElementsAre(PortId{hub, PortNum{2}}))));
}

TEST_F(MapctlDaemonTest, TablesApplyToTheDaemonsMapInCommandsForJobsToo) {
  daemon_.Commit(MapOf(1));
  ExpectError("pick 1 --tables absent", 1, "cannot read absent");
}

TEST_F(MapctlDaemonTest, HistoryDiffAndSave) {
  daemon_.Commit(MapOf(1));
  Map cut = MapOf(2);
  cut.fabric = WithoutLinks(tree_, std::array{uplink_});
  cut.routing = RouteFabric(cut.fabric);
  cut.policy.frozen = true;
  daemon_.Commit(cut, {.cause = "cut",
                       .routes = {12, 14, 2},
                       .waves = 2,
                       .blocks = 5,
                       .steps = {{StepKind::kRoute, 1500us}}});
  EXPECT_EQ(Mapctl("history --count 1").output,
            "EPOCH  TIME   MOVED  BROKEN  PAUSED  WAVES  BLOCKS  CAUSE  STEPS (ms)\n"
            "    2  never     14      12       0      2       5  cut    route 1.5\n");
  EXPECT_THAT(Json("history"), Has({{"epochs", "2"}, {"epochs.0.steps.0.ms", "1.5"}}));
  // Each way, half of the 12 routes between that leaf and the others used the link.
  EXPECT_THAT(Json("diff 1 2"),
              Has({{"missing", "1"}, {"changes.0", R"("frozen")"}, {"routes.broken", "12"}}));
  Mapctl("save now");
  EXPECT_TRUE(DecodeMap(FileText("now")).value() == cut);
  EXPECT_THAT(Json("diff now"), Has({{"changes", "0"}, {"routes.moved", "0"}}));
  ExpectError("diff 9", 1, "no such epoch");
}

TEST_F(MapctlDaemonTest, ChangesReachTheBackendAsTyped) {
  daemon_.Commit(MapOf(1));
  for (const char* words :
       {"drain link leaf001:3 --dry-run --wait", "undrain switch spine002 --force",
        "drain host alpha/node0001", "freeze", "thaw", "rebalance", "rollback 7"}) {
    Mapctl(words);
  }
  using enum AdminChange::Kind;
  const auto is = [](const AdminChange& want) {
    return testing::FieldsAre(want.kind, want.links, want.nodes, want.epoch, want.dry_run,
                              want.force);
  };
  ExpectError("drain switch node0001", 2, "say `host node0001`");
  ExpectError("drain link leaf001:", 1, "as in leaf001:1");
  ExpectError("drain host leaf001", 2, "say `switch leaf001`");
  ExpectError("drain link leaf001:3 leaf001:9", 1, "has no port 9");
  EXPECT_THAT(
      daemon_.changes(),
      ElementsAre(is({.kind = kDrain, .links = {uplink_}, .dry_run = true}),
                  is({.kind = kUndrain, .nodes = {tree_.switches().back()}, .force = true}),
                  is({.kind = kDrain, .nodes = {FindNode(tree_, "node0001").value()->guid}}),
                  is({kFreeze}), is({kThaw}), is({kRebalance}),
                  is({.kind = kRollback, .epoch = Epoch{7}})));
}

TEST_F(MapctlDaemonTest, AChangeWaitsForItsOwnEpoch) {
  daemon_.Commit(MapOf(1));
  daemon_.OnApply([](const AdminChange&) {
    return ChangeOutcome{.epoch = Epoch{2}, .changed = true, .routes = {.moved = 6}, .waves = 1};
  });
  EXPECT_THAT(Json("rebalance"), Has({{"routes.moved", "6"}, {"installed", "null"}}));
  Process rebalance = Background("rebalance --wait");
  ASSERT_TRUE(Logs("Committed epoch 2."));
  EXPECT_EQ(rebalance.Wait(200ms), std::nullopt);
  daemon_.Commit(MapOf(2));
  EXPECT_EQ(rebalance.Wait(), 0);
  EXPECT_THAT(FileText("log"), testing::EndsWith("Installed.\n"));
}

TEST_F(MapctlDaemonTest, ARefusalIsPassedOnAndATimeoutPromisesNothing) {
  daemon_.OnApply(
      [](const AdminChange&) { return absl::FailedPreconditionError("it would cut off x"); });
  ExpectError("rebalance", 1, "mapctl: it would cut off x\n");
  absl::Notification release;
  daemon_.OnApply([&](const AdminChange&) {
    release.WaitForNotification();
    return ChangeOutcome{};
  });
  ExpectError("freeze --timeout 100ms", 1, "The change may still happen");
  release.Notify();
  daemon_.Stop();
}

}  // namespace
}  // namespace mapperd::test
