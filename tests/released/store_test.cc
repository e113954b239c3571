// The released SQLite store, saved map and dump.
#include <gmock/gmock.h>
#include <zstd.h>

#include <map>

#include "common/codec/codec.h"
#include "core/formats/dump.h"
#include "mapperd/store/database.h"
#include "tests/released/released.h"
#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

// Equal input compresses to equal bytes only with one version of zstd. This returns what does not
// depend on that version: the magic, the format version, the kind of content and the messages.
std::string Uncompressed(std::string_view encoded) {
  const std::string_view frame = encoded.substr(32);
  std::string messages(ZSTD_getFrameContentSize(frame.data(), frame.size()), '\0');
  EXPECT_EQ(ZSTD_decompress(messages.data(), messages.size(), frame.data(), frame.size()),
            messages.size());
  return std::string(encoded.substr(0, 16)) + messages;
}

// Every row of a closed store, by table and epoch, and the store's schema.
std::map<std::string, std::string> ContentOf(const std::filesystem::path& state_dir) {
  std::map<std::string, std::string> content;
  Database database = Database::Open(state_dir / "maps.db").value();
  const auto read = [&](const std::string& name, const std::string& query, bool is_encoded) {
    ASSERT_OK(database.ForEach(query, [&](std::int64_t number, std::string_view bytes) {
      content[name + " " + std::to_string(number)] = is_encoded ? Uncompressed(bytes) : bytes;
      return absl::OkStatus();
    }));
  };
  for (const std::string table : {"records", "deltas", "snapshots"}) {
    read(table, "SELECT epoch, bytes FROM " + table, true);
  }
  read("schema", "SELECT rowid, sql FROM sqlite_master", false);
  read("version", "SELECT * FROM pragma_user_version, pragma_application_id", false);
  return content;
}

class ReleasedStoreTest : public testing::Test {
 protected:
  ReleasedStoreTest() { std::filesystem::copy(ReleasedPath("store"), state_.path()); }
  std::unique_ptr<Store> Open() const { return OpenSqliteStore(state_.path()).value(); }

  const ScratchDir state_;
};

TEST_F(ReleasedStoreTest, HoldsEveryEpochAndTakesTheNext) {
  const std::unique_ptr<Store> store = Open();
  ExpectReleasedHistory(*store, 36);
  const Map latest = store->Latest().value().value();
  const Map next = NextMap(latest, latest.fabric);
  ASSERT_OK(store->Commit(latest, next, RecordOf(next)));
  EXPECT_TRUE(store->MapAt(Epoch{37}).value() == next);
}

TEST_F(ReleasedStoreTest, ItsEpochFileStillRevealsALostCommit) {
  ASSERT_OK(Database::Open(state_ / "maps.db")
                ->Run("DELETE FROM records WHERE epoch = 36; DELETE FROM deltas WHERE epoch = 36"));
  EXPECT_THAT(OpenSqliteStore(state_.path()).status().ToString(),
              testing::HasSubstr("it ends at epoch 35, though epoch 36 was committed"));
}

TEST_F(ReleasedStoreTest, TheSameCommitsWriteTheSameRowsToday) {
  const ScratchDir today;
  {
    const std::unique_ptr<Store> released = Open();
    const std::unique_ptr<Store> store = OpenSqliteStore(today.path()).value();
    const std::vector<EpochRecord> history = released->History(SIZE_MAX).value();
    Map previous;
    for (auto record = history.rbegin(); record != history.rend(); ++record) {
      const Map map = released->MapAt(record->epoch).value();
      ASSERT_OK(store->Commit(previous, map, *record));
      ASSERT_OK(store->Compact(map));
      previous = map;
    }
  }
  const auto released = ContentOf(state_.path());
  EXPECT_EQ(released.size(), 36 + 35 + 2 + 3 + 1);
  EXPECT_TRUE(released.contains("snapshots 33"));
  EXPECT_EQ(ContentOf(today.path()), released);
}

TEST(ReleasedSavedMapTest, IsEpoch36AndIsEncodedTheSameToday) {
  const std::string bytes = ReleasedBytes("saved.map");
  EXPECT_TRUE(IsSavedMap(bytes));
  const Map map = DecodeMap(bytes).value();
  ExpectReleasedMap(map, 36);
  EXPECT_EQ(map.changed_at, kTimeOfEpoch36);
  EXPECT_EQ(Uncompressed(EncodeMap(map)), Uncompressed(bytes));
}

TEST(ReleasedDumpTest, KeepsItsNotesAndIsWrittenTheSameToday) {
  const std::string text = ReleasedBytes("dump.ibnet");
  const Fabric fabric = ParseDump("dump.ibnet", text).value();
  EXPECT_EQ(fabric.nodes().size(), 14);
  const Node& spine = *fabric.Find(Guid{0x0200000100000600});
  EXPECT_EQ(spine.description, "spine002");
  EXPECT_EQ(spine.mapped_name, "core-b");
  EXPECT_EQ(spine.port(PortNum{1}).mtu, 2048);
  EXPECT_FALSE(spine.port(PortNum{2}).peer);
  EXPECT_EQ(FormatDump(fabric), text);
  EXPECT_EQ(FormatDump(DecodeMap(ReleasedBytes("saved.map")).value().fabric), text);
}

}  // namespace
}  // namespace mapperd::test
