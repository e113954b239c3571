// Feeds the daemon's Piece messages straight to the module's Assembler, without gRPC.
#include <gtest/gtest.h>

#include "common/base/files.h"
#include "common/mapfile/image_builder.h"
#include "common/mapfile/reader/mapped_file.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "libmapclient/module/assembler.h"
#include "proto/files.pb.h"
#include "tools/bench/publisher.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

using mapclient::Assembler;
using mapclient::FetchedMap;

class PiecesTest : public testing::Test {
 protected:
  void Connect() {
    stream_ = publisher_.source()
                  .streams()
                  .at(MapSource::kPath)(assembler_.Restart(), [this] { ++wakes_; })
                  .value();
  }

  // Returns the number of bytes transferred.
  std::size_t CatchUp() {
    std::size_t bytes = 0;
    for (const std::string& piece : Drain(*stream_)) {
      EXPECT_LE(piece.size(), MapSource::kMaxDataBytes + 32);
      EXPECT_EQ(assembler_.Add(piece, fetched_), MAPC_OK);
      bytes += piece.size();
    }
    EXPECT_TRUE(assembler_.is_idle());
    return bytes;
  }

  void ExpectTheShelfsFiles(const Map& map) {
    ASSERT_TRUE(fetched_);
    EXPECT_EQ(RootOf(*fetched_).epoch, Raw(map.epoch));
    EXPECT_EQ(fetched_->files.size(), 4U);
    for (const auto& [kind, file] : fetched_->files) {
      EXPECT_TRUE(ReadFile(publisher_.run_dir() / layout::FileName(file.listed), 1 << 30).value() ==
                  std::string_view(file.bytes.get(), file.listed.size))
          << kind.data();
    }
  }

  static layout::Root RootOf(const FetchedMap& map) {
    layout::MappedFile root;
    EXPECT_EQ(root.View(map.root), layout::Opened::kOk);
    EXPECT_EQ(root.Count(layout::Kind::kProof) + root.Count(layout::Kind::kOwnPorts), 0U);
    return root.Read<layout::Root>(layout::Kind::kRoot, 0).value();
  }

  // Returns the first error, or MAPC_ERR_TIMEOUT if there is neither an error nor a map.
  static mapc_status Assemble(const std::vector<std::string>& pieces) {
    Assembler assembler({});
    std::shared_ptr<const FetchedMap> map;
    for (const std::string& piece : pieces) {
      if (const mapc_status status = assembler.Add(piece, map); status != MAPC_OK) return status;
    }
    return map ? MAPC_OK : MAPC_ERR_TIMEOUT;
  }

  Publisher publisher_;
  Assembler assembler_{{}};
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<const FetchedMap> fetched_;
  int wakes_ = 0;
};

TEST_F(PiecesTest, AReaderGetsOnlyWhatItLacks) {
  Connect();
  EXPECT_EQ(assembler_.Add(Drain(*stream_).at(0), fetched_), MAPC_ERR_NO_MAP);
  const Map first = FirstMap(FatTree3(16));
  publisher_.Publish(first);
  EXPECT_EQ(wakes_, 1);
  EXPECT_GT(CatchUp(), 400'000U);
  ExpectTheShelfsFiles(first);

  const PortId cable{FirstAdapter(first.fabric), PortNum{1}};
  const Map second = NextMap(first, WithoutLinks(first.fabric, std::array{cable}));
  publisher_.Publish(second);
  EXPECT_LT(CatchUp(), 1'500U);
  ExpectTheShelfsFiles(second);

  publisher_.Confirm(Time(std::chrono::seconds(7)), false);
  EXPECT_EQ(wakes_, 2) << "a confirmation is no news";
  EXPECT_EQ(CatchUp(), 0U);
  Connect();
  EXPECT_LT(CatchUp(), 500U);
  EXPECT_EQ(RootOf(*fetched_).confirmed_at_ms, 7000);
  publisher_.Confirm(Time(std::chrono::seconds(8)), true);
  EXPECT_LT(CatchUp(), 500U);
  EXPECT_EQ(RootOf(*fetched_).installed, 1U);
}

TEST_F(PiecesTest, AChangeInALargeFileCostsLittleMoreThanItself) {
  Map map = FirstMap(FatTree3(16));
  publisher_.Publish(map);
  Connect();
  CatchUp();
  const Fabric& changed = map.fabric;
  std::vector<Node> nodes(changed.nodes().begin(), changed.nodes().end());
  std::ranges::find(nodes, FirstAdapter(changed), &Node::guid)->description = "node0000 HCA-1";
  map = NextMap(map, Fabric(std::move(nodes)));
  publisher_.Publish(map);
  const layout::File before = fetched_->files.at(layout::kHostsFile).listed;
  EXPECT_LT(CatchUp(), before.size / 20);
  EXPECT_NE(fetched_->files.at(layout::kHostsFile).listed, before);
  ExpectTheShelfsFiles(map);
}

TEST_F(PiecesTest, AReaderOfAnyPaceEndsWithTheLatestMap) {
  constexpr std::uint64_t kSeed = 5;
  SCOPED_TRACE(testing::Message() << "seed " << kSeed);
  std::mt19937_64 random(kSeed);
  const std::vector<Map> history = RandomHistory(kSeed, 60);
  Connect();
  for (const Map& map : history) {
    publisher_.Publish(map);
    if (random() % 8 == 0) Connect();
    for (auto steps = random() % 5; steps > 0; --steps) {
      const auto piece = stream_->Next().value();
      if (!piece) break;
      ASSERT_EQ(assembler_.Add(*piece, fetched_), MAPC_OK);
    }
    if (random() % 6 > 0 && &map != &history.back()) continue;
    CatchUp();
    ExpectTheShelfsFiles(map);
  }
}

TEST_F(PiecesTest, NoDamageGivesAMap) {
  publisher_.Publish(FirstMap(FatTree2(4)));
  Connect();
  const std::vector<std::string> sound = Drain(*stream_);
  ASSERT_EQ(Assemble(sound), MAPC_OK);
  for (std::size_t index = 0; index < sound.size(); ++index) {
    std::vector<std::string> pieces = sound;
    // The root's last eight bytes only identify it, and are never verified.
    for (std::size_t at = 0; at + (index == 0 ? 8 : 0) < sound[index].size(); ++at) {
      pieces[index] = sound[index];
      pieces[index][at] ^= 0x10;
      ASSERT_NE(Assemble(pieces), MAPC_OK) << "piece " << index << ", byte " << at;
      pieces[index] = sound[index].substr(0, at);
      ASSERT_NE(Assemble(pieces), MAPC_OK) << "piece " << index << ", cut at " << at;
    }
  }
}

TEST_F(PiecesTest, WhatIsImpossibleOrTooLargeIsRefusedAtOnce) {
  const auto root = [](const std::vector<layout::File>& files, char version = 1) {
    layout::ImageBuilder builder;
    builder.Add(layout::Kind::kFiles, files);
    v1::Piece piece;
    piece.set_root(std::move(builder).Finish());
    (*piece.mutable_root())[offsetof(layout::Header, major_version)] = version;
    return piece.SerializeAsString();
  };
  const auto part = [](std::uint64_t kept, const std::string& data) {
    v1::Piece piece;
    piece.set_kind("hosts");
    piece.set_kept(kept);
    piece.set_data(data);
    return piece.SerializeAsString();
  };
  constexpr std::uint64_t kGiB = 1 << 30;
  const layout::File hosts{layout::kHostsFile, 4};
  EXPECT_EQ(Assemble({root({hosts}), part(0, "abc")}), MAPC_ERR_TIMEOUT);
  EXPECT_EQ(Assemble({root({hosts}, 2)}), MAPC_ERR_VERSION);
  for (const std::vector<std::string>& pieces :
       std::vector<std::vector<std::string>>{{part(0, "abc")},
                                             {root({hosts, hosts})},
                                             {root({{{"a"}, kGiB + 1}})},
                                             {root({{{"a"}, kGiB}, {{"b"}, kGiB}, hosts})},
                                             {root({hosts}), part(0, "abcde")},
                                             {root({hosts}), part(1, "")},
                                             {root({hosts}), part(UINT64_MAX, "ab")}}) {
    EXPECT_EQ(Assemble(pieces), MAPC_ERR_DAMAGED) << testing::PrintToString(pieces);
  }
  const OpenStream open = publisher_.source().streams().at(MapSource::kPath);
  EXPECT_TRUE(absl::IsInvalidArgument(open("\xff", [] {}).status()));
}

TEST_F(PiecesTest, AFileThatIsCutOnTheDaemonEndsTheStream) {
  publisher_.Publish(FirstMap(FatTree2(4)));
  Connect();
  CatchUp();
  const layout::File tables = fetched_->files.at(layout::kTablesFile).listed;
  std::filesystem::resize_file(publisher_.run_dir() / layout::FileName(tables), 10);
  assembler_ = Assembler({});
  Connect();
  ASSERT_OK(stream_->Next());
  EXPECT_TRUE(absl::IsDataLoss(stream_->Next().status()));
}

}  // namespace
}  // namespace mapperd::test
