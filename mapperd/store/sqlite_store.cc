#include <algorithm>
#include <mutex>

#include "common/base/folders.h"
#include "common/codec/codec.h"
#include "fmt/core.h"
#include "mapperd/store/store.h"
#include "mapperd/store/store_file.h"

namespace mapperd {
namespace {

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
    return head();
  }

  absl::Status Commit(const Map& previous, const Map& next, const EpochRecord& record) override {
    const absl::StatusOr<EncodedCommit> rows = EncodeCommit(previous, next, record);
    if (!rows.ok()) return rows.status();
    const std::uint64_t epoch = Raw(next.epoch);

    const std::lock_guard lock(mutex_);
    if (HeadOf(previous) != head()) return DoesNotFollow(next.epoch, head().epoch);
    absl::Status status = Write(Sync::kYes, [&] {
      absl::Status put = Put(rows->table, epoch, rows->map);
      return put.ok() ? Put(StoreTable::kRecords, epoch, rows->record) : put;
    });
    if (!status.ok()) return status;
    mark_.Set(epoch);
    if (extent_.latest == 0) extent_.oldest = extent_.snapshot = epoch;
    extent_.latest = epoch;
    changed_at_ = next.changed_at;
    loaded_.reset();
    return absl::OkStatus();
  }

  absl::Status Amend(const EpochRecord& record) override {
    const std::string bytes = EncodeRecord(record);
    const std::lock_guard lock(mutex_);
    if (absl::Status kept = extent_.CheckKept(record.epoch, options_); !kept.ok()) return kept;
    return Write(Sync::kNo, [&] { return Put(StoreTable::kRecords, Raw(record.epoch), bytes); });
  }

  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) override {
    std::unique_lock lock(mutex_);
    const auto rows =
        ReadRows(database_, fmt::format("records WHERE epoch >= {} ORDER BY epoch DESC LIMIT {}",
                                        extent_.OldestKept(options_),
                                        std::min<std::uint64_t>(most, extent_.latest)));
    if (!rows.ok()) return rows.status();
    lock.unlock();
    absl::StatusOr<std::vector<EpochRecord>> records = DecodeRecords(*rows);
    return records.ok() ? std::move(records) : Distrust(records.status());
  }

  absl::StatusOr<Map> MapAt(Epoch epoch) override {
    std::unique_lock lock(mutex_);
    if (absl::Status kept = extent_.CheckKept(epoch, options_); !kept.ok()) return kept;
    return Rebuild(Raw(epoch), lock);
  }

  absl::Status Compact(const Map& latest) override {
    std::unique_lock lock(mutex_);
    if (extent_.latest == 0 || HeadOf(latest) != head()) return absl::OkStatus();
    absl::Status status;
    if (extent_.IsSnapshotDue(options_)) {
      lock.unlock();
      const absl::StatusOr<std::string> bytes = CheckAndEncodeMap(latest);
      if (!bytes.ok()) return bytes.status();
      lock.lock();
      status =
          Write(Sync::kNo, [&] { return Put(StoreTable::kSnapshots, Raw(latest.epoch), *bytes); });
      if (status.ok()) extent_.snapshot = std::max(extent_.snapshot, Raw(latest.epoch));
    }
    // These two make room, so they are tried even if the disk was too full for the snapshot.
    status.Update(Prune());
    status.Update(database_.Run("PRAGMA wal_checkpoint(PASSIVE)"));
    return status;
  }

 private:
  enum class Sync { kNo, kYes };

  Head head() const { return {Epoch{extent_.latest}, changed_at_}; }

  absl::Status Write(Sync sync, absl::FunctionRef<absl::Status()> work) {
    absl::Status set = database_.Run(sync == Sync::kYes ? "PRAGMA synchronous = FULL"
                                                        : "PRAGMA synchronous = NORMAL");
    return set.ok() ? database_.Transact(work) : set;
  }

  absl::Status Put(StoreTable table, std::uint64_t epoch, std::string_view bytes) {
    return database_.Run(fmt::format("REPLACE INTO {} VALUES ({}, ?)", NameOf(table), epoch),
                         bytes);
  }

  // Releases `lock`.
  absl::StatusOr<Map> Rebuild(std::uint64_t epoch, std::unique_lock<std::mutex>& lock) {
    const auto rows = ReadRowsOf(database_, epoch);
    if (!rows.ok()) return rows.status();
    lock.unlock();
    absl::StatusOr<Map> map = Replay(*rows, Epoch{epoch});
    return map.ok() ? std::move(map) : Distrust(map.status());
  }

  absl::Status Prune() {
    const std::uint64_t oldest = extent_.OldestKept(options_);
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
  absl::Status Distrust(const absl::Status& cause) {
    const std::lock_guard lock(mutex_);
    return database_.Distrust(std::string(cause.message()));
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
