// A real SQLite store whose calls a test can make fail or hang.
#pragma once

#include <atomic>

#include "mapperd/store/store.h"
#include "tools/sim/files.h"

namespace mapperd::test {

class FlakyStore final : public Store {
 public:
  std::atomic<bool> fails_history = false;
  std::atomic<bool> fails_map_at = false;
  std::atomic<int> commits = 0;

  void SetHung(bool is_hung) {
    is_hung_ = is_hung;
    is_hung_.notify_all();
  }

  absl::StatusOr<std::optional<Map>> Latest() override { return store().Latest(); }
  absl::StatusOr<Head> ReadHead() override { return store().ReadHead(); }
  absl::Status Commit(const Map& previous, const Map& next, const EpochRecord& record) override {
    ++commits;
    return store().Commit(previous, next, record);
  }
  absl::Status Amend(const EpochRecord& record) override { return store().Amend(record); }
  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t limit) override {
    if (fails_history) return absl::UnavailableError("no answer");
    return store().History(limit);
  }
  absl::StatusOr<Map> MapAt(Epoch epoch) override {
    if (fails_map_at) return absl::UnavailableError("no answer");
    return store().MapAt(epoch);
  }
  absl::Status Compact(const Map& latest) override { return store().Compact(latest); }

 private:
  Store& store() {
    is_hung_.wait(true);
    return *store_;
  }

  std::atomic<bool> is_hung_ = false;
  const ScratchDir folder_;
  const std::unique_ptr<Store> store_ = OpenSqliteStore(folder_.path()).value();
};

}  // namespace mapperd::test
