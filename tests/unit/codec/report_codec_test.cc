#include "common/codec/report_codec.h"

#include <gtest/gtest.h>

#include <functional>

#include "common/codec/codec.h"
#include "core/fabric/generate.h"
#include "proto/map.pb.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

absl::StatusOr<HostReport> Sent(const HostReport& report) {
  v1::HostReport message, received;
  ToProto(report, &message);
  EXPECT_TRUE(received.ParseFromString(message.SerializeAsString()));
  return FromProto(received);
}

Map TwoAdapters() {
  FabricBuilder builder;
  const Guid leaf = builder.AddSwitch("leaf", 4);
  for (const char* name : {"a mlx5_0", "a mlx5_1"}) builder.Connect(leaf, builder.AddAdapter(name));
  return FirstMap(builder.Build());
}

Map Hearing(Map map, const std::shared_ptr<const HostReport>& report) {
  map.fabric = WithReports(map.fabric, {&report, 1}).value();
  return map;
}

bool SharesOneReport(const Map& map) {
  const std::span<const Node> nodes = map.fabric.nodes();
  const auto& report = map.fabric.Find(FirstAdapter(map.fabric))->reported.host;
  return report &&
         std::ranges::count(nodes, report, [](const Node& n) { return n.reported.host; }) == 2;
}

TEST(ReportCodecTest, AReportArrivesInOrderAndAsText) {
  const HostReport sent{"a\x1b[2J\xff",
                        7,
                        {{Guid{2}, "b\n", PortNum{255}}, {Guid{1}, "a", PortNum{1}}, {Guid{2}}},
                        {{"ib0", Guid{1}, {"fd00::7/64", "10.1.0.7/16"}}, {"eth0"}}};
  const HostReport want{"a\\x1b[2J\\xff",
                        7,
                        {{Guid{1}, "a", PortNum{1}}, {Guid{2}, "b\\x0a"}},
                        {{"eth0"}, {"ib0", Guid{1}, {"10.1.0.7/16", "fd00::7/64"}}}};
  EXPECT_EQ(Sent(sent).value(), want);
  EXPECT_EQ(Sent(want).value(), want);
  EXPECT_EQ(Trimmed(sent), want);
}

TEST(ReportCodecTest, OnePastALimitIsRefusedUnlessItIsTrimmed) {
  const auto interfaces = [](int count, int addresses) {
    return [=](HostReport& report) {
      for (int i = 0; i < count; ++i) {
        report.interfaces.push_back({"a" + std::to_string(i)});
        for (int j = 0; j < addresses; ++j) {
          report.interfaces.back().addresses.push_back("fd00::" + std::to_string(j) + "/64");
        }
      }
    };
  };
  const std::function<void(HostReport&)> kEdits[] = {
      [](HostReport& r) { r.name.assign(256, 'a'); },
      [](HostReport& r) { r.name.assign(64, '\n'); },
      [](HostReport& r) { r.ports[0].device.assign(65, 'a'); },
      [](HostReport& r) { r.interfaces.push_back({std::string(65, 'a')}); },
      [](HostReport& r) { r.interfaces[0].addresses = {std::string(65, '1')}; },
      [](HostReport& r) {
        while (r.ports.size() < 97) r.ports.push_back({Guid{r.ports.size() + 1}});
      },
      interfaces(64, 0),
      interfaces(1, 17),
      interfaces(60, 16)};
  for (const auto& edit : kEdits) {
    HostReport report{"a", 1, {{Guid{1}}}, {{"ib0", Guid{1}}}};
    edit(report);
    EXPECT_TRUE(IsOutOfRange(Sent(report).status())) << &edit - kEdits;
    const HostReport trimmed = Trimmed(report);
    EXPECT_EQ(Sent(trimmed).value(), trimmed);
    EXPECT_EQ(trimmed.interfaces.back().name, "ib0");
  }
}

TEST(ReportCodecTest, AdaptersShareAReportAndARebootCostsFewBytes) {
  const Map bare = TwoAdapters();
  const Host host = HostsOf(bare.fabric)[0];
  const Map first = DecodeMap(EncodeMap(Hearing(bare, ReportOf(host, 1)))).value();
  EXPECT_TRUE(SharesOneReport(first));
  const Map second = Hearing(first, ReportOf(host, 2));
  EXPECT_TRUE(SharesOneReport(ApplyDelta(first, EncodeDelta(first, second)).value()));
  EXPECT_LE(CheckAndEncodeBareDelta(first, second)->nodes.size(),
            CheckAndEncodeBareDelta(first, first)->nodes.size() + 36);
  EXPECT_TRUE(ApplyDelta(second, EncodeDelta(second, bare)).value() == bare);

  std::vector<Node> nodes(first.fabric.nodes().begin(), first.fabric.nodes().end());
  nodes[first.fabric.Find(host.ports[1]->id.node) - first.fabric.nodes().data()].reported = {};
  Map half = first;
  half.fabric = Fabric(nodes);
  EXPECT_TRUE(SharesOneReport(ApplyDelta(half, EncodeDelta(half, first)).value()));
}

TEST(ReportCodecTest, AReportThatWouldNotComeBackIsNotStored) {
  const Map bare = TwoAdapters();
  HostReport report = *ReportOf(HostsOf(bare.fabric)[0], 1);
  report.name = "\xff";
  EXPECT_FALSE(CheckAndEncodeMap(Hearing(bare, std::make_shared<const HostReport>(report))).ok());
}

}  // namespace
}  // namespace mapperd::test
