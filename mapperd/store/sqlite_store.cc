#include <algorithm>
#include <limits>
#include <mutex>

#include "fmt/core.h"
#include "mapperd/host/folders.h"
#include "mapperd/store/codec.h"
#include "mapperd/store/store.h"
#include "mapperd/store/store_file.h"

namespace mapperd {
namespace {

constexpr Epoch kLastEpoch{std::numeric_limits<std::int64_t>::max()};

// Encoding and decoding happen outside the lock, so that a reader or Compact() holds up a commit
// only for as long as it uses the disk.
class SqliteStore final : public Store {
 public:
  SqliteStore(StoreFile file, StoreOptions options)
      : options_(options),
        database_(std::move(file.database)),
        mark_(std::move(file.mark)),
        extent_(file.extent) {}

  // Learns which map is the latest, and proves that it can be rebuilt.
  absl::Status Load() {
    absl::StatusOr<std::optional<Map>> latest = Latest();
    if (!latest.ok()) return latest.status();
    if (*latest) changed_at_ = (*latest)->changed_at;
    loaded_ = *std::move(latest);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Map>> Latest() override {
    std::unique_lock lock(mutex_);
    if (loaded_ || extent_.latest == 0) return std::exchange(loaded_, std::nullopt);
    absl::StatusOr<Map> map = Rebuild(extent_.latest, lock);
    if (!map.ok()) return map.status();
    return std::optional(*std::move(map));
  }

  absl::StatusOr<Head> ReadHead() override {
    const std::lock_guard lock(mutex_);
    return Head{Epoch{extent_.latest}, changed_at_};
  }

  absl::Status Commit(const Map& previous, const Map& next, const EpochRecord& record) override {
    const bool first = previous.epoch == Epoch{};
    const std::uint64_t epoch = Raw(next.epoch);
    if (record.epoch != next.epoch || epoch == 0 || next.epoch >= kLastEpoch ||
        (!first && epoch != Raw(previous.epoch) + 1)) {
      return absl::InvalidArgumentError(
          fmt::format("a map of epoch {} with a record of epoch {} cannot follow epoch {}", epoch,
                      Raw(record.epoch), Raw(previous.epoch)));
    }
    const absl::StatusOr<std::string> bytes =
        first ? CheckAndEncodeMap(next) : CheckAndEncodeDelta(previous, next);
    if (!bytes.ok()) {
      return absl::InvalidArgumentError(
          fmt::format("cannot commit epoch {}: {}", epoch, std::string(bytes.status().message())));
    }
    const std::string record_bytes = EncodeRecord(record);

    const std::lock_guard lock(mutex_);
    if (!IsLatest(previous)) {
      return absl::AbortedError(
          fmt::format("cannot commit epoch {}: it does not follow the store's latest map, epoch {}",
                      epoch, extent_.latest));
    }
    absl::Status status = Write(Sync::kYes, [&] {
      absl::Status put = Put(first ? "snapshots" : "deltas", epoch, *bytes);
      return put.ok() ? Put("records", epoch, record_bytes) : put;
    });
    if (!status.ok()) return status;
    mark_.Set(epoch);
    if (first) extent_.oldest = extent_.snapshot = epoch;
    extent_.latest = epoch;
    changed_at_ = next.changed_at;
    loaded_.reset();
    return absl::OkStatus();
  }

  absl::Status Amend(const EpochRecord& record) override {
    const std::string bytes = EncodeRecord(record);
    const std::lock_guard lock(mutex_);
    if (absl::Status kept = CheckKept(record.epoch); !kept.ok()) return kept;
    return Write(Sync::kNo, [&] { return Put("records", Raw(record.epoch), bytes); });
  }

  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) override {
    std::unique_lock lock(mutex_);
    const auto blobs = Blobs(fmt::format("records WHERE epoch >= {} ORDER BY epoch DESC LIMIT {}",
                                         Oldest(), std::min<std::uint64_t>(most, extent_.latest)));
    if (!blobs.ok()) return blobs.status();
    lock.unlock();
    std::vector<EpochRecord> records;
    for (const std::string& blob : *blobs) {
      absl::StatusOr<EpochRecord> record = DecodeRecord(blob);
      if (!record.ok()) return Distrust("a record of its history cannot be read");
      records.push_back(*std::move(record));
    }
    return records;
  }

  absl::StatusOr<Map> MapAt(Epoch epoch) override {
    std::unique_lock lock(mutex_);
    if (absl::Status kept = CheckKept(epoch); !kept.ok()) return kept;
    return Rebuild(Raw(epoch), lock);
  }

  absl::Status Compact(const Map& latest) override {
    std::unique_lock lock(mutex_);
    if (extent_.latest == 0 || !IsLatest(latest)) return absl::OkStatus();
    absl::Status status;
    if (extent_.latest - extent_.snapshot >= options_.snapshot_every) {
      lock.unlock();
      const absl::StatusOr<std::string> bytes = CheckAndEncodeMap(latest);
      if (!bytes.ok()) return bytes.status();
      lock.lock();
      status = Write(Sync::kNo, [&] { return Put("snapshots", Raw(latest.epoch), *bytes); });
      if (status.ok()) extent_.snapshot = std::max(extent_.snapshot, Raw(latest.epoch));
    }
    // These two make room, so they are tried even if the disk was too full for the snapshot.
    status.Update(Prune());
    status.Update(database_.Run("PRAGMA wal_checkpoint(PASSIVE)"));
    return status;
  }

 private:
  enum class Sync { kNo, kYes };

  bool IsLatest(const Map& map) const {
    return Raw(map.epoch) == extent_.latest &&
           (extent_.latest == 0 || map.changed_at == changed_at_);
  }

  // The bound holds at once, whether or not the older epochs are pruned yet.
  std::uint64_t Oldest() const {
    const bool over = extent_.latest - extent_.oldest >= options_.history;
    return over ? extent_.latest - options_.history + 1 : extent_.oldest;
  }

  absl::Status CheckKept(Epoch epoch) const {
    if (extent_.latest == 0) return absl::NotFoundError("no map has been committed yet");
    if (Raw(epoch) >= Oldest() && Raw(epoch) <= extent_.latest) return absl::OkStatus();
    return absl::NotFoundError(
        fmt::format("epoch {} is not in the history: the oldest is {} and the latest is {}",
                    Raw(epoch), Oldest(), extent_.latest));
  }

  absl::Status Write(Sync sync, absl::FunctionRef<absl::Status()> work) {
    absl::Status set = database_.Run(sync == Sync::kYes ? "PRAGMA synchronous = FULL"
                                                        : "PRAGMA synchronous = NORMAL");
    return set.ok() ? database_.Transact(work) : set;
  }

  absl::Status Put(std::string_view table, std::uint64_t epoch, std::string_view bytes) {
    return database_.Run(fmt::format("REPLACE INTO {} VALUES ({}, ?)", table, epoch), bytes);
  }

  absl::StatusOr<std::vector<std::string>> Blobs(std::string_view source) {
    std::vector<std::string> blobs;
    absl::Status read = database_.ForEach(fmt::format("SELECT epoch, bytes FROM {}", source),
                                          [&](std::int64_t, std::string_view bytes) {
                                            blobs.emplace_back(bytes);
                                            return absl::OkStatus();
                                          });
    if (!read.ok()) return read;
    return blobs;
  }

  // The snapshot that `epoch` is rebuilt from, as SQL.
  static std::string BaseOf(std::uint64_t epoch) {
    return fmt::format("(SELECT max(epoch) FROM snapshots WHERE epoch <= {})", epoch);
  }

  // Releases `lock`.
  absl::StatusOr<Map> Rebuild(std::uint64_t epoch, std::unique_lock<std::mutex>& lock) {
    const auto blobs = Blobs(fmt::format(
        "snapshots WHERE epoch = {0} UNION ALL "
        "SELECT epoch, bytes FROM deltas WHERE epoch > {0} AND epoch <= {1} ORDER BY epoch",
        BaseOf(epoch), epoch));
    if (!blobs.ok()) return blobs.status();
    lock.unlock();
    absl::StatusOr<Map> map = DecodeMap(blobs->empty() ? std::string_view() : blobs->front());
    for (std::size_t i = 1; map.ok() && i < blobs->size(); ++i) map = ApplyDelta(*map, (*blobs)[i]);
    if (map.ok() && Raw(map->epoch) == epoch) return map;
    return Distrust(fmt::format("epoch {} cannot be rebuilt: {}", epoch,
                                map.ok() ? "it is missing" : std::string(map.status().message())));
  }

  absl::Status Prune() {
    const std::uint64_t oldest = Oldest();
    if (oldest == extent_.oldest) return absl::OkStatus();
    absl::Status status = Write(Sync::kNo, [&] {
      return database_.Run(fmt::format(
          "DELETE FROM records WHERE epoch < {0}; DELETE FROM deltas WHERE epoch <= {1};"
          "DELETE FROM snapshots WHERE epoch < {1}",
          oldest, BaseOf(oldest)));
    });
    if (status.ok()) extent_.oldest = oldest;
    return status;
  }

  // Takes the lock.
  absl::Status Distrust(std::string_view cause) {
    const std::lock_guard lock(mutex_);
    return database_.Distrust(cause);
  }

  const StoreOptions options_;
  std::mutex mutex_;
  Database database_;  // Held exclusively, so the members below cannot go stale.
  EpochMark mark_;
  StoreExtent extent_;
  Time changed_at_{};          // Of the latest map.
  std::optional<Map> loaded_;  // Spares the first Latest() a second replay.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& state_dir,
                                                       StoreOptions options) {
  if (options.history == 0 || options.snapshot_every == 0) {
    return absl::InvalidArgumentError("a store's history and snapshot interval must be at least 1");
  }
  if (absl::Status created = CreateFolder(state_dir); !created.ok()) return created;
  absl::StatusOr<StoreFile> file = OpenStoreFile(state_dir / kStoreFile);
  if (!file.ok()) return file.status();
  auto store = std::make_unique<SqliteStore>(*std::move(file), options);
  if (absl::Status loaded = store->Load(); !loaded.ok()) return loaded;
  return store;
}

}  // namespace mapperd
