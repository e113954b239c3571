#include "mapperd/status/metrics.h"

#include <regex>

#include "core/fabric/generate.h"
#include "fmt/core.h"
#include "gmock/gmock.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::Not;

class MetricsTest : public testing::Test {
 protected:
  std::string Scrape() {
    return test::OutputOf({.argv = {"bash", "-ec",
                                    fmt::format("exec 3<>/dev/tcp/127.0.0.1/{}\n"
                                                "printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3\n"
                                                "cat <&3",
                                                metrics_->port())}})
        .value();
  }
  void ExpectLines(const std::vector<std::string>& lines) {
    const std::string page = Scrape();
    for (const std::string& line : lines) EXPECT_THAT(page, HasSubstr("\nmapperd_" + line + "\n"));
  }

  StatusRegistry registry_{{.cluster = "alpha"}};
  std::unique_ptr<Metrics> metrics_ = Metrics::Start("127.0.0.1:0", registry_).value();
};

TEST_F(MetricsTest, ServesTheStatusTheMapAndTheRecords) {
  EXPECT_THAT(Scrape(), Not(testing::AnyOf(HasSubstr("timestamp"), HasSubstr("mapperd_links"))));
  registry_.Update([](DaemonStatus& status) {
    status.coordinator = "a\"} 1\n\xff";
    status.committed = Epoch{12};
    status.confirmed_at = Time{1'800'000'000'500ms};
    status.probes_sent = 5'000'000'001;
  });
  metrics_->Count({.fabric = FatTree3(4),
                   .policy = {.drained_nodes = {Guid{1}}},
                   .holds = {{}, {.held = false}}});
  metrics_->Observe({.routes = {.moved = 4}, .steps = {{StepKind::kRoute, 2ms}}, .asked = 9});
  metrics_->Observe({.routes = {.moved = 3},
                     .steps = {{StepKind::kRoute, 2s}},
                     .asked = 100,
                     .acknowledged = 60,
                     .silent = {"only the first is named"},
                     .objections = {"node7"}});
  ExpectLines(
      {R"(info{cluster="alpha",coordinator="a\"} 1\\x0a\\xff",mode="observe",role="candidate"} 1)",
       "committed_epoch 12", "confirmed_timestamp_seconds 1800000000.5",
       "probes_sent_total 5000000001", "switches 20", "adapters 16", "links 48", "held_links 1",
       "drained_nodes 1", "routes_moved_total 7", "silent_nodes 39", "objections_total 1",
       R"(step_duration_seconds_bucket{step="route",le="1"} 1)",
       R"(step_duration_seconds_count{step="route"} 2)"});

  const std::string taken = fmt::format("127.0.0.1:{}", metrics_->port());
  EXPECT_THAT(Metrics::Start(taken, registry_).status().ToString(),
              HasSubstr("cannot serve metrics at " + taken));
}

TEST_F(MetricsTest, CountsProblemsByKindAndSeverity) {
  Problem of_later_release(ProblemKind::kOther, "the fabric is on fire");
  of_later_release.severity = Problem::Severity::kCritical;
  registry_.SetProblems(StatusRegistry::Topic::kDuplicates,
                        {{ProblemKind::kDuplicateGuid, "a"}, {ProblemKind::kDuplicateGuid, "b"}});
  registry_.SetProblems(StatusRegistry::Topic::kCoordinator, {of_later_release});
  ExpectLines({"problems 3", R"(problems_by_kind{kind="duplicate-guid",severity="critical"} 2)",
               R"(problems_by_kind{kind="other",severity="critical"} 1)",
               R"(problems_by_kind{kind="other",severity="warning"} 0)",
               R"(problems_by_kind{kind="no-master",severity="critical"} 0)"});
}

TEST_F(MetricsTest, CountsFabricFaultsOnlyOnTheDaemonThatProbes) {
  EXPECT_THAT(Scrape(), Not(HasSubstr("flapping_links")));
  registry_.Update([](DaemonStatus& status) {
    status.health = std::make_shared<Health>(
        Health{.duplicates = {{}},
               .flaps = {{}, {}},
               .rises = {{.by = 50}, {.by = 7}, {.counter = Rise::Counter::kTransmitDiscards}},
               .ports_compared = 96});
  });
  ExpectLines({"duplicate_guids 1", "flapping_links 2", "compared_ports 96",
               R"(erring_ports{counter="symbol_errors"} 2)",
               R"(erring_ports{counter="receive_errors"} 0)",
               R"(erring_ports{counter="transmit_discards"} 1)"});
}

TEST_F(MetricsTest, TheAlertRulesNameOnlyWhatIsOnThePage) {
  registry_.Update([](DaemonStatus& status) {
    status.mode = Mode::kRoute;
    status.confirmed_at = status.credential_expires_at = Time{1s};
    status.health = std::make_shared<Health>();
  });
  metrics_->Count({.fabric = FatTree2(4)});
  const std::string page = Scrape();
  const std::string rules = ReadFile(test::Built("deploy/prometheus/alerts.yml"), 1 << 20).value();
  // A metric, and the label that it is selected by, if any.
  const std::regex selector(R"((mapperd_\w+)(?:\{(\w+)!?=("\w+")[,}])?)");
  int selectors = 0;
  for (std::sregex_iterator at(rules.begin(), rules.end(), selector), end; at != end; ++at) {
    const std::string rest =
        at->length(2) == 0 ? "[ {]" : fmt::format("[{{][^\n]*{}={}", at->str(2), at->str(3));
    EXPECT_THAT(page, testing::ContainsRegex("\n" + at->str(1) + rest)) << at->str();
    ++selectors;
  }
  EXPECT_GT(selectors, 10);
}

}  // namespace
}  // namespace mapperd
