#include "common/codec/codec.h"

#include <gmock/gmock.h>
#include <zstd.h>

#include <functional>

#include "absl/strings/escaping.h"
#include "common/codec/envelope.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "proto/map.pb.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

using ::testing::HasSubstr;

constexpr std::size_t kHeaderBytes = 32;

std::string MessageOf(const auto& result) { return std::string(result.status().message()); }

std::string BodyOf(std::string_view bytes) {
  bytes.remove_prefix(kHeaderBytes);
  std::string body(ZSTD_getFrameContentSize(bytes.data(), bytes.size()), '\0');
  ZSTD_decompress(body.data(), body.size(), bytes.data(), bytes.size());
  return body;
}

Map Unshared(Map map) {
  for (Column& column : map.routing.routes.columns) column = MakeColumn(*column);
  for (Column& column : map.routing.homes) column = MakeColumn(*column);
  return map;
}

TEST(CodecTest, MapsAndDeltasComeBackWhole) {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    Map previous;
    for (const Map& map : RandomHistory(seed, 25)) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", epoch " << Raw(map.epoch));
      const auto whole = DecodeMap(EncodeMap(map));
      ASSERT_OK(whole);
      ASSERT_TRUE(*whole == map);
      const auto applied = ApplyDelta(previous, EncodeDelta(previous, map));
      ASSERT_OK(applied);
      ASSERT_TRUE(*applied == map);
      ASSERT_EQ(EncodeDelta(Unshared(previous), Unshared(map)), EncodeDelta(previous, map));
      ASSERT_EQ(CheckAndEncodeDelta(previous, map).value_or(""), EncodeDelta(previous, map));
      previous = map;
    }
  }
}

TEST(CodecTest, AnEmptyMapAndAnAdapterPairComeBack) {
  FabricBuilder builder;
  const Guid first = builder.AddHost("a");
  builder.Connect(first, builder.AddHost("b"));
  for (const Map& map : {Map{}, Map{.fabric = builder.Build()}}) {
    EXPECT_TRUE(DecodeMap(EncodeMap(map)).value() == map);
  }
}

// Saved maps and stores hold such bytes, so these must open in every release.
TEST(CodecTest, ReadsVersionOne) {
  const auto map = DecodeMap(absl::HexStringToBytes(
      "896d61707065726401000000010000000201000000000000dff90c70658f666c28b52ffd605c01c50700224b282e"
      "80a9e93330b3984b98c149a30f4a30dbe26288fe236e6166f043b039a315f25fcbaf2829173df21193db44a69402"
      "b7fbf739b9b565fce6d4969d9d3ac48bb3e356105f418304854704df7b5704c584c0f1bc85fc77e63599a054b44c"
      "88ffa77e376f2e5e6021aa203007cb4bc9cdc594ec9c8198157c4fc2ba248ce37103d0f6e1e2d9d77501902d1c61"
      "0ed9c02af680191b181a9567c99115a1482c06b565082c20300319ad1ba4114a302b8cb8c366423e75860e435810"
      "a2230f46441e024299447871c68eb04731c802bad47c976ddb28d2c9cc20e501b21471334866fba877036fa1f757"
      "e0826bfcab20633ac4580e68f932"));
  ASSERT_OK(map);
  EXPECT_EQ(map->cluster, "alpha");
  EXPECT_EQ(map->epoch, Epoch{1});
  EXPECT_EQ(Count(map->fabric), (FabricCounts{.switches = 3, .adapters = 2, .links = 4}));
  const Node& host = *map->fabric.Find(FirstAdapter(map->fabric));
  EXPECT_EQ(host.description, "node0001 HCA-1");
  EXPECT_EQ(MegabitsPerSecond(host.ports[1]), 200'000);
  const std::size_t column = *map->routing.routes.IndexOf({host.ports[1].guid});
  EXPECT_EQ(*map->routing.homes[column], (Entries{PortNum{1}, PortNum{2}, PortNum{1}}));
}

TEST(CodecTest, ColumnsAreSharedAgain) {
  const Map home = DecodeMap(EncodeMap(Unshared(FirstMap(FatTree2(4))))).value();
  EXPECT_EQ(home.routing.homes, home.routing.routes.columns);

  Map moved = NextMap(home, home.fabric);
  moved.routing.routes = Apply(moved.routing.routes, {{{.column = 3, .row = 1}}});
  const Map away = ApplyDelta(home, EncodeDelta(home, Unshared(moved))).value();
  EXPECT_EQ(away.routing.homes, home.routing.homes);
  for (std::size_t i = 0; i < home.routing.homes.size(); ++i) {
    EXPECT_EQ(away.routing.routes.columns[i] == home.routing.homes[i], i != 3) << i;
  }
  const Map back = ApplyDelta(away, EncodeDelta(away, home)).value();
  EXPECT_EQ(back.routing.routes.columns, home.routing.homes);
}

TEST(CodecTest, ARebootIsAFewHundredBytes) {
  const Map map = FirstMap(FatTree3(8));
  const Guid host = FirstAdapter(map.fabric);
  EXPECT_LT(EncodeDelta(map, NextMap(map, WithoutNodes(map.fabric, {&host, 1}))).size(), 400);
}

TEST(CodecTest, ADeltaAppliesOnlyToItsBase) {
  std::vector<Map> maps = RandomHistory(1, 3);
  const std::string delta = EncodeDelta(maps[1], maps[2]);
  EXPECT_EQ(MessageOf(ApplyDelta(maps[0], delta)), "the delta applies to epoch 2, not to epoch 1");
  maps[1].changed_at = Time{};
  EXPECT_THAT(MessageOf(ApplyDelta(maps[1], delta)), HasSubstr("another map of epoch 2"));
  EXPECT_FALSE(DecodeMap(delta).ok());
}

TEST(CodecTest, ACutDamagedOrNewerSavedMapSaysSo) {
  const std::string saved = EncodeMap(FirstMap(FatTree2(4)));
  for (std::size_t at = 1; at < saved.size(); ++at) {
    EXPECT_TRUE(IsSavedMap(saved.substr(0, at)));
    EXPECT_THAT(MessageOf(DecodeMap(saved.substr(0, at))), HasSubstr("cut short")) << at;
    std::string flipped = saved;
    flipped[at] ^= 1;
    EXPECT_FALSE(DecodeMap(flipped).ok()) << at;
  }
  EXPECT_THAT(MessageOf(DecodeMap(saved + '\n')), HasSubstr("damaged"));
  std::string newer = saved;
  newer[codec::kMagic.size()] = 2;
  EXPECT_TRUE(IsSavedMap(newer));
  EXPECT_THAT(MessageOf(DecodeMap(newer)), HasSubstr("format version 2"));
  EXPECT_FALSE(IsSavedMap(""));
  EXPECT_FALSE(IsSavedMap("# Topology file\n"));
}

TEST(CodecTest, AnUnsoundMapIsRefusedBothWays) {
  const Map base = FirstMap(FatTree2(4));
  using Nodes = std::vector<Node>;
  const struct {
    const char* want;
    std::function<void(Nodes&, Map&)> spoil;
  } kCases[] = {
      {"no other end", [](Nodes& nodes, Map&) { nodes[0].ports[1].peer.reset(); }},
      {"no other end", [](Nodes& nodes, Map&) { nodes[0].ports[1].peer->port = PortNum{99}; }},
      {"no other end", [](Nodes& nodes, Map&) { nodes[0].ports.pop_back(); }},
      {"no other end", [](Nodes& nodes, Map&) { nodes.pop_back(); }},
      {"impossible", [](Nodes& nodes, Map&) { nodes[0].ports[1].lmc = 8; }},
      {"impossible", [](Nodes& nodes, Map&) { nodes[0].ports.resize(256); }},
      {"limit of 4096", [](Nodes& nodes, Map&) { nodes[0].description.resize(5000); }},
      {"time", [](Nodes&, Map& map) { map.changed_at = Time::max(); }},
      {"unread", [](Nodes&, Map& map) { map.routing.routes.unread = {Guid{1}}; }},
      {"not aligned", [](Nodes&, Map& map) { map.routing.routes.columns.pop_back(); }},
  };
  for (const auto& [want, spoil] : kCases) {
    Map map = NextMap(base, base.fabric);
    Nodes nodes(base.fabric.nodes().begin(), base.fabric.nodes().end());
    spoil(nodes, map);
    if (!std::ranges::equal(nodes, base.fabric.nodes())) {
      map.fabric = Fabric(nodes);
      map.routing = {.routes = Align(map.routing.routes, map.fabric)};
    }
    EXPECT_THAT(MessageOf(DecodeMap(EncodeMap(map))), HasSubstr(want));
    EXPECT_THAT(MessageOf(ApplyDelta(base, EncodeDelta(base, map))), HasSubstr(want));
    EXPECT_THAT(MessageOf(CheckAndEncodeDelta(base, map)), HasSubstr(want));
  }
}

TEST(CodecTest, WhatPassesTheChecksumIsStillValidated) {
  const std::vector<Map> maps = RandomHistory(3, 20);
  std::mt19937_64 random(3);
  int accepted = 0;
  constexpr int kTrials = 3000;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::size_t index = trial % maps.size();
    const Map from = index == 0 ? Map{} : maps[index - 1];
    std::string body = BodyOf(EncodeDelta(from, maps[index]));
    body[random() % body.size()] = static_cast<char>(random());
    const auto map = ApplyDelta(from, codec::WrapInEnvelope(codec::Content::kDelta, body));
    if (!map.ok()) continue;
    ++accepted;
    ASSERT_OK(CheckAndEncodeMap(*map)) << "seed 3, trial " << trial;
  }
  EXPECT_GT(accepted, kTrials / 20);
  EXPECT_LT(accepted, kTrials);
}

TEST(CodecTest, AnOversizedMessageIsRefusedUnread) {
  const auto map = DecodeMap(codec::WrapInEnvelope(codec::Content::kMap, "\xff\xff\xff\x7f"));
  EXPECT_EQ(map.status().code(), absl::StatusCode::kOutOfRange);
}

TEST(CodecTest, RecordsComeBackAsText) {
  EpochRecord record = RecordOf(FirstMap(FatTree2(2)));
  EXPECT_EQ(DecodeRecord(EncodeRecord(record)).value(), record);
  record.cause = "caf\xe9\n";
  EXPECT_EQ(DecodeRecord(EncodeRecord(record))->cause, "caf\\xe9\\x0a");
}

TEST(RecordCodecTest, KeepsAStepOfALaterRelease) {
  v1::EpochRecord message;
  message.add_steps()->set_name("route");
  message.add_steps()->set_name("sweep");
  message.mutable_steps(1)->set_took_us(7);
  const EpochRecord record = DecodeRecord(EncodeRecord(FromProto(message))).value();
  EXPECT_EQ(record.steps.at(0).kind, StepKind::kRoute);
  EXPECT_EQ(record.steps.at(1).kind, StepKind::kUnknown);
  v1::EpochRecord again;
  ToProto(record, &again);
  EXPECT_EQ(again.steps(1).name(), "sweep");
  EXPECT_EQ(again.steps(1).took_us(), 7);
}

TEST(RecordCodecTest, KeepsTheInstallStateWhateverWasTimed) {
  using enum InstallState;
  const struct {
    InstallState state;
    std::vector<EpochRecord::Step> timed;
    std::vector<std::string> stored;
  } kCases[] = {
      {kCommitted, {{StepKind::kCommit}}, {"commit"}},
      {kActivated, {{StepKind::kActivate}}, {"activate"}},
      {kActivated, {}, {"activate"}},
      {kInstalled, {{StepKind::kInstall}}, {"install"}},
      {kInstalled, {{StepKind::kActivate}}, {"activate", "install"}},
  };
  for (const auto& [state, timed, stored] : kCases) {
    const EpochRecord read =
        DecodeRecord(EncodeRecord({.steps = timed, .install_state = state})).value();
    EXPECT_EQ(read.install_state, state);
    std::vector<std::string> names(read.steps.size());
    std::ranges::transform(read.steps, names.begin(), &EpochRecord::Step::name);
    EXPECT_EQ(names, stored);
  }
}

}  // namespace
}  // namespace mapperd::test
