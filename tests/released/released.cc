#include "tests/released/released.h"

#include <gmock/gmock.h>

#include <sstream>

#include "absl/strings/escaping.h"
#include "common/base/files.h"
#include "core/fabric/hosts.h"
#include "fmt/format.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

using ::testing::ElementsAre;

constexpr PortId kDrainedLink{Guid{0x0200000100000100}, PortNum{3}};
constexpr PortId kCutLink{Guid{0x0200000100000200}, PortNum{4}};
constexpr Guid kDrainedAdapter{0x0200000200000400};

// For each switch, its name and its LFT entries for the eight hosts in the order of their GUIDs.
std::vector<std::string> HostRoutes(const Map& map) {
  const Routes& routes = map.routing.routes;
  std::vector<std::string> tables;
  for (Row row = 0; row < routes.switches.size(); ++row) {
    std::string& table = tables.emplace_back(DisplayName(map.fabric.SwitchAt(row)) + " ");
    for (std::uint64_t host = 1; host <= 8; ++host) {
      const std::size_t column = routes.IndexOf({Guid{0x0200000200000001 + (host << 8)}}).value();
      table += std::to_string(Raw(routes.columns[column]->at(row)));
    }
  }
  return tables;
}

std::vector<std::string> ExpectedHostRoutes(std::uint64_t epoch) {
  if (epoch < 5) {
    return {"leaf001 12343434", "leaf002 34123434",  "leaf003 34341234",
            "leaf004 34343412", "spine001 11223344", "core-b 11223344"};
  }
  if (epoch == 5) {
    return {"leaf001 12444444", "leaf002 44123434",  "leaf003 44341234",
            "leaf004 44343412", "spine001 22223344", "core-b 11223344"};
  }
  return {"leaf001 12444444", "leaf002 33123333",  "leaf003 44331234",
          "leaf004 44333412", "spine001 33223344", "core-b 11333344"};
}

std::string ExpectedCause(std::uint64_t epoch) {
  constexpr std::array kFirstCauses = {"first routes",
                                       "host reported: head1",
                                       "16 links active",
                                       "host reported: agent1",
                                       "drain link leaf001 port 3",
                                       "link down: leaf002 port 4 - core-b port 2"};
  if (epoch <= kFirstCauses.size()) return kFirstCauses.at(epoch - 1);
  if (epoch == 35) return "drain node0004 HCA-1";
  return (epoch % 2 == 1) == (epoch < 35) ? "freeze" : "thaw";
}

std::vector<std::string> StepsOf(const EpochRecord& record) {
  std::vector<std::string> steps;
  steps.reserve(record.steps.size());
  for (const EpochRecord::Step& step : record.steps) {
    steps.push_back(fmt::format("{} {}", step.name(), step.took.count()));
  }
  return steps;
}

void ExpectReleasedRecord(const EpochRecord& record, std::uint64_t epoch) {
  EXPECT_EQ(Raw(record.epoch), epoch);
  EXPECT_EQ(record.cause, ExpectedCause(epoch));
  EXPECT_EQ(record.asked, epoch >= 4 && epoch <= 35 ? 2 : 0);
  EXPECT_EQ(record.acknowledged, record.asked);
  const bool wrote_waves = epoch == 2 || epoch == 5 || epoch == 6;
  EXPECT_EQ(record.install_state,
            wrote_waves ? InstallState::kInstalled : InstallState::kActivated);
  if (epoch == 5) {
    EXPECT_EQ(record.routes, (Disturbance{.broken = 0, .moved = 12, .excess = 12}));
    EXPECT_EQ(record.waves, 3);
    EXPECT_EQ(record.blocks, 11);
  } else if (epoch == 6) {
    EXPECT_EQ(record.routes, (Disturbance{.broken = 16, .moved = 16, .excess = 0}));
    EXPECT_EQ(record.waves, 2);
    EXPECT_EQ(record.blocks, 7);
    EXPECT_THAT(StepsOf(record),
                ElementsAre("probe 673", "route 59", "verify 48", "agree 47650", "commit 11418",
                            "plan 94", "install 843", "activate 10543"));
  } else {
    EXPECT_EQ(record.routes, Disturbance{});
    EXPECT_EQ(record.blocks, 0);
  }
}

}  // namespace

std::filesystem::path ReleasedPath(std::string_view name) {
  return std::filesystem::path(MAPPERD_RELEASED_DIR) / name;
}

std::string ReleasedBytes(std::string_view name) {
  return ReadFile(ReleasedPath(name), 1 << 20).value();
}

std::vector<std::pair<std::string, std::string>> ReleasedLines(std::string_view name) {
  std::vector<std::pair<std::string, std::string>> lines;
  std::istringstream text(ReleasedBytes(name));
  for (std::string word, base64; text >> word >> base64;) {
    EXPECT_TRUE(absl::Base64Unescape(base64, &lines.emplace_back(word, "").second)) << word;
  }
  return lines;
}

void ExpectReleasedMap(const Map& map, std::uint64_t epoch) {
  SCOPED_TRACE(testing::Message() << "the map of epoch " << epoch);
  EXPECT_EQ(Raw(map.epoch), epoch);
  EXPECT_EQ(map.cluster, "test-only");
  EXPECT_EQ(map.mode, Mode::kRoute);
  EXPECT_EQ(HostRoutes(map), ExpectedHostRoutes(epoch));

  std::vector<std::string> hosts;
  for (const Host& host : HostsOf(map.fabric)) hosts.push_back(host.name);
  EXPECT_THAT(hosts, testing::UnorderedElementsAre(epoch >= 4 ? "agent1" : "node0001", "node0002",
                                                   "node0003", "node0004", "node0005", "node0006",
                                                   "node0007", epoch >= 2 ? "head1" : "node0008"));
  EXPECT_EQ(map.fabric.Find(kCutLink)->peer, (PortId{Guid{0x0200000100000600}, PortNum{2}}));
  EXPECT_EQ(map.fabric.Find(kCutLink)->LinkIsUp(), epoch < 6);

  Policy policy{.frozen = ExpectedCause(epoch) == "freeze"};
  if (epoch >= 5) policy.drained_links = {kDrainedLink};
  if (epoch >= 35) policy.drained_nodes = {kDrainedAdapter};
  EXPECT_TRUE(map.policy == policy);
  std::vector<Hold> holds;
  if (epoch >= 6) holds.push_back({.link = kCutLink, .strikes = 1, .held = true});
  EXPECT_TRUE(map.holds == holds);
}

void ExpectReleasedHistory(Store& store, std::uint64_t latest) {
  const std::vector<EpochRecord> history = store.History(SIZE_MAX).value();
  ASSERT_EQ(history.size(), latest);
  for (std::uint64_t epoch = 1; epoch <= latest; ++epoch) {
    SCOPED_TRACE(testing::Message() << "epoch " << epoch);
    const EpochRecord& record = history[latest - epoch];
    ExpectReleasedRecord(record, epoch);
    const absl::StatusOr<Map> map = store.MapAt(Epoch{epoch});
    ASSERT_OK(map);
    ExpectReleasedMap(*map, epoch);
    EXPECT_EQ(map->changed_at, record.at);
  }
  EXPECT_EQ(history[latest - 36].at, kTimeOfEpoch36);
  ExpectReleasedMap(store.Latest().value().value(), latest);
}

}  // namespace mapperd::test
