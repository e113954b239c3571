// What every kind of Store has in common. A history is three tables of bytes by epoch: a record for
// each epoch, a delta for each but the first, and now and then a snapshot.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mapperd/store/store.h"

namespace mapperd {

enum class StoreTable { kRecords, kDeltas, kSnapshots };
inline constexpr std::array kStoreTables = {StoreTable::kRecords, StoreTable::kDeltas,
                                            StoreTable::kSnapshots};
std::string_view NameOf(StoreTable table);

// The epochs that the tables hold, all 0 in a new store.
struct StoreExtent {
  std::uint64_t oldest = 0;
  std::uint64_t latest = 0;
  std::uint64_t snapshot = 0;  // The newest.

  // The bound on the history holds at once, whether or not the older epochs are pruned yet.
  std::uint64_t OldestKept(const StoreOptions& options) const;
  absl::Status CheckKept(Epoch epoch, const StoreOptions& options) const;
  bool IsSnapshotDue(const StoreOptions& options) const {
    return latest - snapshot >= options.snapshot_every;
  }
};

// All maps of epoch 0 have the head of a new store.
inline Head HeadOf(const Map& map) {
  return map.epoch == Epoch{} ? Head{} : Head{map.epoch, map.changed_at};
}

// The two rows that a commit adds.
struct EncodedCommit {
  StoreTable table;  // For `map`.
  std::string map;
  std::string record;
};
// Checks the arguments of Store::Commit.
absl::StatusOr<EncodedCommit> EncodeCommit(const Map& previous, const Map& next,
                                           const EpochRecord& record);
absl::Status DoesNotFollow(Epoch next, Epoch latest);  // Aborted.

// The messages of these two say how the store is damaged.
// `rows` is a snapshot, then the deltas from there to `epoch`.
absl::StatusOr<Map> Replay(std::span<const std::string> rows, Epoch epoch);
absl::StatusOr<std::vector<EpochRecord>> DecodeRecords(std::span<const std::string> rows);

}  // namespace mapperd
