#include "mapperd/service/metrics.h"

#include "fmt/core.h"
#include "gmock/gmock.h"
#include "mapperd/fabric/generate.h"
#include "tests/support/process.h"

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

  Board board_{{.cluster = "alpha"}};
  std::unique_ptr<Metrics> metrics_ = Metrics::Start("127.0.0.1:0", board_).value();
};

TEST_F(MetricsTest, ServesTheConditionTheMapAndTheRecords) {
  EXPECT_THAT(Scrape(), Not(testing::AnyOf(HasSubstr("timestamp"), HasSubstr("mapperd_links"))));
  board_.Update([](Condition& condition) {
    condition.coordinator = "a\"} 1\n\xff";
    condition.committed = Epoch{12};
    condition.confirmed_at = Time{1'800'000'000'500ms};
    condition.probes_sent = 5'000'000'001;
  });
  metrics_->Count({.fabric = FatTree3(4),
                   .policy = {.drained_nodes = {Guid{1}}},
                   .holds = {{}, {.held = false}}});
  metrics_->Observe({.routes = {.moved = 4}, .steps = {{"route", 2ms}}, .asked = 9});
  metrics_->Observe({.routes = {.moved = 3},
                     .steps = {{"route", 2s}},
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
  EXPECT_THAT(Metrics::Start(taken, board_).status().ToString(),
              HasSubstr("cannot serve metrics at " + taken));
}

}  // namespace
}  // namespace mapperd
