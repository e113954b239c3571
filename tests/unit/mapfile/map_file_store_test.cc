#include "common/mapfile/map_file_store.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "common/base/files.h"
#include "common/mapfile/patch.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "tests/unit/mapfile/machine.h"

namespace mapperd::test {
namespace {

using mapfile::FileImage;

constexpr std::array kKinds = {"base", "nodes", "columns", "hosts", "states", "tables", "overlay"};

// Changes one byte in place. A failing disk does so and leaves the file's times alone.
void Damage(const std::filesystem::path& file, bool silently = false) {
  const auto written = last_write_time(file);
  std::fstream(file, std::ios::in | std::ios::out).seekp(1) << '!';
  if (silently) last_write_time(file, written);
}

// While it lasts, a write fails in the middle of any file of more than `room` bytes.
class FullDisk {
 public:
  explicit FullDisk(rlim_t room) : handler_(signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{room, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    signal(SIGXFSZ, handler_);
  }

 private:
  sighandler_t handler_;
  rlimit before_{};
};

Digest DigestOf(std::span<const FileImage> images) {
  std::vector<layout::File> files;
  for (const FileImage& image : images) files.push_back(image.file);
  return mapfile::DigestOf(files);
}

// The first map is active. The second is a small patch on it, and the third a large one.
class MapFileStoreTest : public testing::Test, protected Machine {
 protected:
  void SetUp() override { ASSERT_OK(Take(first_, first_map_)); }
  absl::Status Save() const {
    return SaveMapFileSet(state_dir, *store->active(), store->metadata());
  }
  absl::Status Repair() const { return Take(first_->FullPatch(), first_->digest(), first_map_); }
  bool Holds(const Map& map) const {
    return store->active() && store->active()->ReadMap().value() == map &&
           EpochSeen() == Raw(map.epoch);
  }

  const Map first_map_ = FirstMap(FatTree2(6));
  const Guid host_ = FirstAdapter(first_map_.fabric);
  const Map second_map_ = NextMap(first_map_, WithoutNodes(first_map_.fabric, {&host_, 1}));
  const Map third_map_ = NextMap(second_map_, FatTree2(12));
  const MapImagePtr first_ = CompileMap(nullptr, first_map_).value();
  const MapImagePtr second_ = CompileMap(first_.get(), second_map_).value();
  const MapImagePtr third_ = CompileMap(first_.get(), third_map_).value();
  const std::filesystem::path saved_ = state_dir / "edition";
};

TEST_F(MapFileStoreTest, AStagedSetIsUnseenAndLastsAsLongAsItsPointer) {
  const auto files = FilesIn(run_dir);
  auto staged = store->Stage(store->active().get(), third_->patch(), third_->digest()).value();
  ASSERT_OK(store->Activate(store->active(), store->metadata()));
  EXPECT_TRUE(Holds(first_map_));
  EXPECT_TRUE(staged->ReadMap().value() == third_map_);
  staged.reset();
  ASSERT_OK(store->Activate(store->active(), store->metadata()));
  EXPECT_EQ(FilesIn(run_dir), files);

  const std::shared_ptr<const MapFileSet> old = store->active();
  ASSERT_OK(Take(third_, third_map_));
  EXPECT_TRUE(old->ReadMap().value() == first_map_);
}

TEST_F(MapFileStoreTest, ADamagedPatchIsRefusedAndLeavesNothing) {
  const auto files = FilesIn(run_dir);
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 1500; ++trial) {
    const MapImagePtr& image = trial % 5 == 0 ? third_ : second_;
    std::string patch = image->patch();
    const std::size_t at = random() % patch.size();
    if (trial % 3 == 0) patch.resize(at);
    if (trial % 3 == 1) patch[at] = static_cast<char>(patch[at] ^ 1 << random() % 8);
    if (trial % 3 == 2) patch.insert(at, 1 + random() % 9, '\xff');
    auto staged = store->Stage(store->active().get(), patch, image->digest());
    if (staged.ok()) {  // Some bits of a zstd frame do not affect its content.
      ASSERT_EQ((*staged)->FullPatch().value(), image->FullPatch());
      continue;
    }
    ASSERT_TRUE(IsDataLoss(staged.status()) || IsOutOfRange(staged.status()))
        << "seed 1, trial " << trial << ": " << staged.status();
    ASSERT_EQ(FilesIn(run_dir), files);
  }
  EXPECT_TRUE(IsDataLoss(Take(second_->patch(), third_->digest(), third_map_)));
  EXPECT_TRUE(IsDataLoss(store->Stage(nullptr, second_->patch(), second_->digest()).status()));
  EXPECT_TRUE(Holds(first_map_));
}

TEST_F(MapFileStoreTest, ALargeFileIsBuiltOnlyAfterTheDigestConfirmsItsSize) {
  const auto files = FilesIn(run_dir);
  const std::array images = {mapfile::MakeFileImage({"one"}, std::string(5 << 20, '1')),
                             mapfile::MakeFileImage({"two"}, std::string(5 << 20, '2'))};
  const std::string patch = mapfile::MakePatch({}, images);
  // The second zstd frame is broken, so the error shows whether it was decompressed.
  std::string broken = patch;
  broken[broken.rfind("\x28\xb5\x2f\xfd")] = 0;
  EXPECT_EQ(Take(broken, first_->digest(), {}).message(),
            "the patch is bad: it gives another digest");
  EXPECT_EQ(Take(broken, DigestOf(images), {}).message(),
            "the patch is bad: it does not fit its file");
  std::string forged = patch;
  forged[forged.rfind('2')] = '3';
  EXPECT_TRUE(IsDataLoss(Take(forged, DigestOf(images), {})));
  EXPECT_EQ(FilesIn(run_dir), files);

  using namespace std::string_view_literals;
  constexpr auto kUnverified = "\x01\x02\x00huge\0\0\0\0\x80\x80\x80\x04\x00"sv;  // 8 MiB.
  EXPECT_TRUE(IsOutOfRange(Take(kUnverified, first_->digest(), {})));
  const std::vector<FileImage> many(33, mapfile::MakeFileImage({"a"}, ""));
  EXPECT_TRUE(IsOutOfRange(Take(mapfile::MakePatch({}, many), DigestOf(many), {})));
  const std::array escaping = {mapfile::MakeFileImage({"a/../b"}, "")};
  EXPECT_TRUE(IsDataLoss(Take(mapfile::MakePatch({}, escaping), DigestOf(escaping), {})));
  ASSERT_OK(store->Stage(nullptr, patch, DigestOf(images)));
}

TEST_F(MapFileStoreTest, ANewerReleasesFilesAreStagedRelayedAndSaved) {
  const std::vector<FileImage> known = store->active()->ReadAll().value();
  std::vector<FileImage> newer = known;
  newer.insert(newer.begin(), mapfile::MakeFileImage({"later"}, "anything"));
  ASSERT_OK(Take(mapfile::MakePatch(known, newer), DigestOf(newer), first_map_));
  ASSERT_OK(Save());
  Reboot();
  EXPECT_TRUE(Holds(first_map_));

  const Machine child;
  ASSERT_OK(child.Take(store->active()->FullPatch().value(), DigestOf(newer), first_map_));
  EXPECT_EQ(ReadFile(FileOf(child.run_dir, "later"), 99).value(), "anything");
  // A coordinator of this, older release can go on from those files.
  ASSERT_OK(child.Take(CompileMap(LoadMapImage(*store->active())->get(), second_map_).value(),
                       second_map_));
  EXPECT_EQ(child.store->active()->digest(), second_->digest());
}

TEST_F(MapFileStoreTest, ARestartKeepsTheMetadataAndClearsWhatWasOnlyStaged) {
  const auto files = FilesIn(run_dir);
  const auto staged = store->Stage(nullptr, third_->FullPatch(), third_->digest());
  std::ofstream(run_dir / "map.draft") << "half a file";
  Restart();
  EXPECT_EQ(FilesIn(run_dir), files);
  EXPECT_TRUE(Holds(first_map_));
  const auto facts = [](const RootMetadata& l) {
    return std::tuple(l.cluster, l.epoch, l.changed_at, l.confirmed_at, l.installed, l.proof);
  };
  EXPECT_EQ(facts(store->metadata()), facts(MetadataOf(first_map_)));
  ASSERT_OK(Take(second_, second_map_));
}

TEST_F(MapFileStoreTest, ARebootServesTheSavedCopyAsNotInstalled) {
  const mode_t mask = umask(077);
  ASSERT_OK(Save());
  create_hard_link(FileOf(saved_, "tables"), scratch / "pin");
  ASSERT_OK(Take(second_, second_map_));
  ASSERT_OK(Save());
  EXPECT_EQ(hard_link_count(scratch / "pin"), 2) << "an unchanged file was written again";
  EXPECT_EQ(FilesIn(saved_).size(), kKinds.size() + 1);
  Reboot();
  umask(mask);
  EXPECT_TRUE(Holds(second_map_));
  EXPECT_FALSE(store->metadata().installed);
  EXPECT_EQ(store->metadata().proof, MetadataOf(second_map_).proof);
  for (const std::filesystem::path& file : FilesIn(run_dir)) {
    EXPECT_EQ(status(file).permissions(), std::filesystem::perms{0644}) << file;
  }
}

TEST_F(MapFileStoreTest, TheSavedCopyRepairsTheRunFolderButNeverTakesEpochsBack) {
  ASSERT_OK(Save());
  Damage(FileOf(run_dir, "tables"), true);
  Restart();
  EXPECT_TRUE(Holds(first_map_));

  ASSERT_OK(Take(second_, second_map_));
  Damage(FileOf(run_dir, "base"));
  Restart();
  EXPECT_EQ(store->active(), nullptr);
  EXPECT_EQ(store->metadata().epoch, second_map_.epoch);
  EXPECT_EQ(EpochSeen(), 2) << "jobs keep what they can still read";
}

TEST_F(MapFileStoreTest, DamageInTheRunFolderIsFoundAndAFullPatchRepairsIt) {
  for (const char* kind : kKinds) {
    for (const std::string_view how : {"written", "removed", "silent"}) {
      SCOPED_TRACE(testing::Message() << kind << " " << how);
      Damage(FileOf(run_dir, kind), how == "silent");
      if (how == "removed") remove(FileOf(run_dir, kind));
      if (how == "silent") {
        EXPECT_TRUE(IsFailedPrecondition(store->active()->FullPatch().status()));
      }
      EXPECT_TRUE(IsFailedPrecondition(store->Activate(store->active(), store->metadata())));
      EXPECT_TRUE(IsFailedPrecondition(Take(second_, second_map_)));
      ASSERT_OK(Repair());
      EXPECT_EQ(store->active()->FullPatch().value(), first_->FullPatch());
    }
  }
}

TEST_F(MapFileStoreTest, ADamagedSavedCopyCountsAsNoneUntilTheNextSave) {
  ASSERT_OK(Save());
  for (const std::filesystem::path& file : FilesIn(saved_)) {
    SCOPED_TRACE(file);
    Damage(file, true);
    Reboot();
    EXPECT_EQ(store->active(), nullptr);
    EXPECT_TRUE(FilesIn(run_dir).empty());
    ASSERT_OK(Repair());
    ASSERT_OK(Save());
    Damage(file);
    ASSERT_OK(Save());
    Reboot();
    EXPECT_TRUE(Holds(first_map_));
  }
}

TEST_F(MapFileStoreTest, ANewerReleasesRootKeepsItsFilesUntilItIsReplaced) {
  std::string root = ReadFile(run_dir / "map.root", 1 << 20).value();
  ++root[offsetof(layout::Header, major_version)];
  ASSERT_OK(ReplaceFile(run_dir / "map.root", root));
  const auto files = FilesIn(run_dir);
  Restart();
  EXPECT_EQ(store->active(), nullptr);
  EXPECT_FALSE(Take(second_, second_map_).ok());
  EXPECT_EQ(FilesIn(run_dir), files);
  ASSERT_OK(Take(third_->FullPatch(), third_->digest(), third_map_));
  EXPECT_EQ(FilesIn(run_dir).size(), files.size());
}

TEST_F(MapFileStoreTest, AFullDiskLeavesWhatWasThere) {
  ASSERT_OK(Save());
  const auto files = FilesIn(run_dir), saved_files = FilesIn(saved_);
  const auto when_full = [](rlim_t room, auto call) {
    const FullDisk full(room);
    return call().code();
  };
  constexpr auto kFull = absl::StatusCode::kResourceExhausted;
  for (const rlim_t room : {10, 5000}) {
    EXPECT_EQ(when_full(room, [&] { return Take(third_, third_map_); }), kFull);
    EXPECT_EQ(FilesIn(run_dir), files);
  }
  const auto staged =
      store->Stage(store->active().get(), third_->patch(), third_->digest()).value();
  const auto activate = [&] { return store->Activate(staged, MetadataOf(third_map_)); };
  EXPECT_EQ(when_full(10, activate), kFull);
  EXPECT_TRUE(Holds(first_map_));
  EXPECT_EQ(store->metadata().epoch, first_map_.epoch);
  ASSERT_OK(activate());

  EXPECT_EQ(when_full(5000, [&] { return Save(); }), kFull);
  EXPECT_EQ(FilesIn(saved_), saved_files);
  Reboot();
  EXPECT_TRUE(Holds(first_map_));
}

}  // namespace
}  // namespace mapperd::test
