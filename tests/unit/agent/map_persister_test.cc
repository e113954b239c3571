#include "mapperd/agent/map_persister.h"

#include <fstream>

#include "common/mapfile/map_compiler.h"
#include "core/fabric/generate.h"
#include "core/routing/router.h"
#include "gmock/gmock.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

class MapPersisterTest : public testing::Test {
 protected:
  MapPersisterTest() {
    std::filesystem::create_directory(scratch_ / "run");
    std::filesystem::create_directory(scratch_ / "run after reboot");
    store_ = MapFileStore::Open(scratch_ / "run", {});
    Map map{.cluster = "alpha", .epoch = Epoch{7}, .fabric = FatTree2(4)};
    map.routing = RouteFabric(map.fabric);
    const std::shared_ptr<const MapImage> image = CompileMap(nullptr, map).value();
    const auto file_set = store_->Stage(nullptr, image->patch(), image->digest()).value();
    EXPECT_TRUE(store_->Activate(file_set, {.cluster = "alpha", .epoch = map.epoch}).ok());
    persister_.emplace(state_dir_, *store_, registry_);
    persister_->NoteActivation(true);
  }

  // A file in the place of state_dir makes a save fail, even for root.
  void FailASave() {
    std::ofstream(state_dir_) << "not a folder";
    persister_->Tick(start_);
    ASSERT_TRUE(WaitUntil([&] { return !registry_.Read().notes.empty(); }));
    std::filesystem::remove(state_dir_);
    std::filesystem::create_directory(state_dir_);
  }

  Epoch EpochAfterReboot() const {
    return MapFileStore::Open(scratch_ / "run after reboot", state_dir_)->metadata().epoch;
  }

  const ScratchDir scratch_;
  const std::filesystem::path state_dir_ = scratch_ / "state";
  const Clock::time_point start_ = Clock::now();
  StatusRegistry registry_{{}};
  std::unique_ptr<MapFileStore> store_;
  std::optional<MapPersister> persister_;
};

TEST_F(MapPersisterTest, RetriesAFailedSaveWithoutANewEpoch) {
  FailASave();
  persister_->Tick(start_ + std::chrono::minutes(1));
  ASSERT_TRUE(WaitUntil([&] { return registry_.Read().notes.empty(); }));
  EXPECT_EQ(EpochAfterReboot(), Epoch{7});
}

TEST_F(MapPersisterTest, RetriesAFailedSaveAtShutdown) {
  FailASave();
  persister_->Finish();
  EXPECT_THAT(registry_.Read().notes, testing::IsEmpty());
  EXPECT_EQ(EpochAfterReboot(), Epoch{7});
}

TEST_F(MapPersisterTest, ShutdownDoesNotLoseASaveThatIsStillQueued) {
  std::filesystem::create_directory(state_dir_);
  persister_->Tick(start_);
  persister_->Finish();
  EXPECT_EQ(EpochAfterReboot(), Epoch{7});
}

}  // namespace
}  // namespace mapperd::test
