// Where committed maps and their history are kept.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/map.h"

namespace mapperd {

struct StoreOptions {
  std::size_t history = 1000;       // How many epochs are kept, the latest included. At least 1.
  std::size_t snapshot_every = 32;  // Epochs. Reading a map replays the deltas since a snapshot.
};

// Which map is the latest. Epoch 0 in a new store.
struct Head {
  Epoch epoch{};
  Time changed_at{};

  friend bool operator==(const Head&, const Head&) = default;
};

// Any thread may call these, and they may block. A store that is found damaged answers DataLoss,
// with a message for the admin, and is not written again.
class Store {
 public:
  virtual ~Store() = default;

  // The last committed map, or none in a new store.
  virtual absl::StatusOr<std::optional<Map>> Latest() = 0;

  // Cheap: no map is rebuilt.
  virtual absl::StatusOr<Head> ReadHead() = 0;

  // Makes `next` the latest map, atomically and durably. `previous` is the latest map exactly as it
  // was committed, since only the difference is stored; in a new store it is any map of epoch 0.
  // `next` and `record` have the epoch after it, though a new store may start at any epoch.
  // A failure changes nothing, and the commit may be tried again.
  //   Aborted            `previous` is not the latest map
  //   InvalidArgument    wrong epochs, or a map that could not be read back
  //   ResourceExhausted  the disk is full
  virtual absl::Status Commit(const Map& previous, const Map& next, const EpochRecord& record) = 0;

  // Replaces the record of a kept epoch, else NotFound. A power cut may undo it.
  virtual absl::Status Amend(const EpochRecord& record) = 0;

  virtual absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) = 0;  // Newest first.

  // NotFound, naming the oldest and the latest epoch, for one that is not kept.
  virtual absl::StatusOr<Map> MapAt(Epoch epoch) = 0;

  // Does the slow work that Commit leaves: a snapshot when one is due, and pruning. Call it when
  // idle; it is cheap when there is nothing to do, and does nothing if `latest` is out of date.
  virtual absl::Status Compact(const Map& latest) = 0;
};

inline constexpr char kStoreFile[] = "maps.db";

// Opens or creates kStoreFile in `state_dir`, checks all of it, and holds it against other openers.
// Lock the folder first. A store that is refused is left as it is.
//   DataLoss            damaged
//   FailedPrecondition  written by a newer release
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& state_dir,
                                                       StoreOptions options = {});

}  // namespace mapperd
