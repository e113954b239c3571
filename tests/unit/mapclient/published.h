// A run folder with a writer, and the C API in a form that tests can compare.
#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "core/fabric/generate.h"
#include "mapclient.h"
#include "tests/unit/mapclient/map_file.h"
#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {

using Snapshot = std::shared_ptr<mapc_snapshot>;

inline mapc_info InfoOf(const Snapshot& snapshot) {
  mapc_info info{};
  EXPECT_EQ(mapc_snapshot_info(snapshot.get(), &info, sizeof(info)), MAPC_OK);
  return info;
}

class Published : public testing::Test {
 protected:
  mapc_status TryOpen(Snapshot& snapshot) const {
    mapc_snapshot* opened = nullptr;
    const mapc_status status = mapc_snapshot_open(run_dir_.c_str(), &opened);
    snapshot.reset(opened, mapc_snapshot_close);
    return status;
  }
  Snapshot Open() const {
    Snapshot snapshot;
    EXPECT_EQ(TryOpen(snapshot), MAPC_OK);
    return snapshot;
  }
  Snapshot Publish(Map map) {
    map_ = std::move(map);
    EXPECT_EQ(writer_->Publish(map_), absl::OkStatus());
    return Open();
  }
  Snapshot PublishNext() { return Publish(NextMap(map_, map_.fabric)); }
  void RestartWriter() { writer_.emplace(run_dir_); }

  ScratchDir scratch_;
  const std::filesystem::path run_dir_ = scratch_ / "run";
  std::optional<MapFileWriter> writer_{run_dir_};
  Map map_ = FirstMap(FatTree2(4));
};

}  // namespace mapperd::test
