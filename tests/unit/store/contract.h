// What every kind of Store must do. The tests of each kind instantiate this suite.
#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "mapperd/store/store.h"
#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {

// Opens the same store at each call. The function owns whatever that store needs, such as an etcd.
using Opener = std::function<absl::StatusOr<std::unique_ptr<Store>>(StoreOptions)>;

// The parameter sets up a new store that belongs to a scratch folder.
class StoreContract : public testing::TestWithParam<Opener (*)(const std::filesystem::path&)> {
 protected:
  void SetUp() override { Reopen(); }

  void Reopen() {
    store_.reset();
    auto opened = open_({.history = 10, .snapshot_every = 4});
    ASSERT_OK(opened);
    store_ = *std::move(opened);
  }
  const Map& At(std::size_t epoch) const { return epoch == 0 ? none_ : maps_[epoch - 1]; }
  absl::Status Commit(std::size_t epoch) {
    return store_->Commit(At(epoch - 1), At(epoch), RecordOf(At(epoch)));
  }
  absl::Status Jump(std::size_t from, std::size_t to) {
    return store_->Commit(At(from), At(to), RecordOf(At(to)));
  }
  Map Latest() { return store_->Latest().value().value_or(Map{}); }

  const Map none_;
  const std::vector<Map> maps_ = RandomHistory(5, 150);
  ScratchDir scratch_;
  const Opener open_ = GetParam()(scratch_.path());
  std::unique_ptr<Store> store_;
};

}  // namespace mapperd::test
