// The store: the durable history of committed maps. A single candidate keeps it in SQLite, and
// several candidates share it in etcd (etcd_store.h). docs/formats.md describes the stored bytes.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/map.h"

namespace mapperd {

struct StoreOptions {
  // How many epochs are kept, the latest included. At least 1. Skipped epochs do not count.
  std::size_t history = 1000;
  // The number of epochs between snapshots. To read a map, the store replays the deltas since the
  // last snapshot before it.
  std::size_t snapshot_every = 32;
};

// Identifies the latest map. The time tells apart two histories that reached the same epoch.
// A new store's head is Head{}.
struct Head {
  Epoch epoch{};
  Time changed_at{};

  friend bool operator==(const Head&, const Head&) = default;
};

// Any thread may call any method, and every method may block. Once a store has found itself
// damaged, it returns DataLoss with a message for the admin, and is never written again.
class Store {
 public:
  virtual ~Store() = default;

  // Returns the last committed map, or nullopt in a new store.
  virtual absl::StatusOr<std::optional<Map>> Latest() = 0;

  // Cheaper than Latest(), since no map is rebuilt.
  virtual absl::StatusOr<Head> ReadHead() = 0;

  // Makes `next` the latest map, atomically and durably. `previous` must be the latest map exactly
  // as it was committed, since only the difference is stored. In a new store, pass any map of
  // epoch 0. `record` must have the epoch of `next`.
  //
  // `next` may have any epoch greater than that of `previous`. A commit that skips epochs is a
  // jump: it stores the whole map, and leaves a gap in the history. For example, a backup that
  // ends at epoch 5,000 can go on at 25,001, and keep its old epochs.
  //
  // After a failure the commit may be tried again. These failures change nothing:
  //   Aborted            `previous` is not the latest map
  //   InvalidArgument    the epochs are wrong, or `next` could not be read back
  //   ResourceExhausted  the disk is full
  virtual absl::Status Commit(const Map& previous, const Map& next, const EpochRecord& record) = 0;

  // Replaces the record of a kept epoch, or returns NotFound. A power cut may undo the change.
  virtual absl::Status Amend(const EpochRecord& record) = 0;

  // Returns the records of up to `limit` kept epochs, newest first. Because of gaps, the epoch
  // before epoch N is that of the next record in the list, which need not be N - 1.
  virtual absl::StatusOr<std::vector<EpochRecord>> History(std::size_t limit) = 0;

  // For an epoch that is not kept, returns NotFound. The message names the gap that the epoch lies
  // in, or else the oldest and the latest epoch.
  virtual absl::StatusOr<Map> MapAt(Epoch epoch) = 0;

  // Does the slow work that Commit() leaves: it writes a snapshot when one is due, and prunes old
  // epochs. Call it when idle. It is cheap when there is nothing to do, and it does nothing if
  // `latest` is no longer the latest map.
  virtual absl::Status Compact(const Map& latest) = 0;
};

inline constexpr char kStoreFile[] = "maps.db";

// Opens or creates kStoreFile in `state_dir`, checks all of its content, and locks it against other
// openers. The caller must have locked the folder. A store that is refused is left as it is.
//   DataLoss            the store is damaged
//   FailedPrecondition  a newer release wrote the store
//
// The list below says which calls block each other. The writes are Commit, Amend and Compact, and
// all other methods are reads.
// - A read never waits for a write's disk I/O, so it works even while fsync hangs. Until a commit
//   is durable, reads see the history without it.
// - A write waits for another write's disk I/O, which includes Compact's checkpoint.
// - Every call waits while a read fetches its rows from the disk.
// - No call waits while another encodes or decodes a map.
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& state_dir,
                                                       StoreOptions options = {});

}  // namespace mapperd
