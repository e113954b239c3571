// The Store of a single candidate, in SQLite.
//
// It has one connection for writes and one for reads. In write-ahead-log mode, SQLite lets the
// reader go on while the writer waits for the disk. store.h says what may wait for what.

#include "common/base/files.h"
#include "common/codec/codec.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/store/store.h"
#include "mapperd/store/store_file.h"

namespace mapperd {
namespace {

absl::Status Put(Database& database, StoreTable table, Epoch epoch, std::string_view bytes) {
  return database.Run(fmt::format("REPLACE INTO {} VALUES ({}, ?)", NameOf(table), Raw(epoch)),
                      bytes);
}

class SqliteStore final : public Store {
 public:
  SqliteStore(Database writer, Database reader, StoreExtent extent, StoreOptions options)
      : options_(options),
        writer_(std::move(writer)),
        epoch_file_(writer_.path()),
        reader_(std::move(reader)),
        extent_(std::move(extent)) {}

  // Finds the head, and proves that the latest map can be rebuilt.
  absl::Status Load() {
    ASSIGN_OR_RETURN(std::optional<Map> latest, Latest());
    const MutexLock lock(read_mutex_);
    if (latest) head_ = HeadOf(*latest);
    loaded_ = std::move(latest);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Map>> Latest() override {
    Epoch epoch{};
    std::vector<std::string> rows;
    {
      const MutexLock lock(read_mutex_);
      if (loaded_ || extent_.epochs.empty()) return std::exchange(loaded_, std::nullopt);
      epoch = Epoch{extent_.epochs.latest()};
      ASSIGN_OR_RETURN(rows, ReadRowsToReplay(reader_, epoch));
    }
    ASSIGN_OR_RETURN(Map map, OrMarkDamaged(Replay(rows, epoch)));
    return std::optional(std::move(map));
  }

  absl::StatusOr<Head> ReadHead() override { return head(); }

  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t limit) override {
    std::vector<std::string> rows;
    {
      const MutexLock lock(read_mutex_);
      const EpochSet wanted = extent_.Kept(options_).Newest(limit);
      ASSIGN_OR_RETURN(rows, ReadRows(reader_, fmt::format("records WHERE epoch BETWEEN {} AND {}",
                                                           wanted.oldest(), wanted.latest())));
    }
    return OrMarkDamaged(DecodeHistory(rows));
  }

  absl::StatusOr<Map> MapAt(Epoch epoch) override {
    std::vector<std::string> rows;
    {
      const MutexLock lock(read_mutex_);
      RETURN_IF_ERROR(extent_.CheckKept(epoch, options_));
      ASSIGN_OR_RETURN(rows, ReadRowsToReplay(reader_, epoch));
    }
    return OrMarkDamaged(Replay(rows, epoch));
  }

  absl::Status Commit(const Map& previous, const Map& next, const EpochRecord& record) override {
    ASSIGN_OR_RETURN(const EncodedCommit rows, EncodeCommit(previous, next, record));
    const auto put_rows = [&](Database& database) {
      RETURN_IF_ERROR(Put(database, rows.table, next.epoch, rows.map));
      return Put(database, StoreTable::kRecords, next.epoch, rows.record);
    };
    const MutexLock write_lock(write_mutex_);
    if (HeadOf(previous) != head()) return DoesNotFollow(next.epoch, head().epoch);
    RETURN_IF_ERROR(Write(Sync::kYes, put_rows));
    const std::uint64_t epoch = Raw(next.epoch);
    epoch_file_.Set(epoch);

    const MutexLock read_lock(read_mutex_);
    extent_.epochs.Append(epoch, epoch);
    if (rows.table == StoreTable::kSnapshots) extent_.newest_snapshot = epoch;
    head_ = HeadOf(next);
    loaded_.reset();
    return absl::OkStatus();
  }

  absl::Status Amend(const EpochRecord& record) override {
    const std::string bytes = EncodeRecord(record);
    const MutexLock lock(write_mutex_);
    RETURN_IF_ERROR(extent().CheckKept(record.epoch, options_));
    return WriteRow(StoreTable::kRecords, record.epoch, bytes);
  }

  absl::Status Compact(const Map& latest) override {
    if (latest.epoch == Epoch{} || HeadOf(latest) != head()) return absl::OkStatus();
    absl::Status status = extent().IsSnapshotDue(options_) ? AddSnapshot(latest) : absl::OkStatus();
    // These two steps make room, so they are tried even if the disk was too full for the snapshot.
    const MutexLock lock(write_mutex_);
    status.Update(Prune());
    status.Update(writer_.Run("PRAGMA wal_checkpoint(PASSIVE)"));
    return status;
  }

 private:
  enum class Sync { kNo, kYes };

  Head head() {
    const MutexLock lock(read_mutex_);
    return head_;
  }

  StoreExtent extent() {
    const MutexLock lock(read_mutex_);
    return extent_;
  }

  absl::Status Write(Sync sync, absl::FunctionRef<absl::Status(Database&)> work)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_) {
    RETURN_IF_ERROR(writer_.Run(sync == Sync::kYes ? "PRAGMA synchronous = FULL"
                                                   : "PRAGMA synchronous = NORMAL"));
    return writer_.Transact(work);
  }

  absl::Status WriteRow(StoreTable table, Epoch epoch, std::string_view bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_) {
    return Write(Sync::kNo, [&](Database& database) { return Put(database, table, epoch, bytes); });
  }

  absl::Status AddSnapshot(const Map& map) {
    ASSIGN_OR_RETURN(const std::string bytes, CheckAndEncodeMap(map));
    const MutexLock write_lock(write_mutex_);
    // While the map was being encoded, other threads may have gone on, and even pruned its epoch.
    if (Raw(map.epoch) <= extent().newest_snapshot) return absl::OkStatus();
    RETURN_IF_ERROR(WriteRow(StoreTable::kSnapshots, map.epoch, bytes));
    const MutexLock read_lock(read_mutex_);
    extent_.newest_snapshot = Raw(map.epoch);
    return absl::OkStatus();
  }

  // Readers ask only for kept epochs, so they never need the rows that this deletes.
  absl::Status Prune() ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_) {
    const EpochSet kept = extent().Kept(options_);
    if (kept == extent().epochs) return absl::OkStatus();
    RETURN_IF_ERROR(Write(Sync::kNo, [&](Database& database) {
      return database.Run(fmt::format(
          "DELETE FROM records WHERE epoch < {0}; DELETE FROM deltas WHERE epoch <= {1};"
          "DELETE FROM snapshots WHERE epoch < {1}",
          kept.oldest(), BaseSnapshotSql(kept.oldest())));
    }));
    const MutexLock lock(read_mutex_);
    extent_.epochs = kept;
    return absl::OkStatus();
  }

  template <typename T>
  absl::StatusOr<T> OrMarkDamaged(absl::StatusOr<T> decoded) {
    if (decoded.ok()) return decoded;
    const MutexLock lock(read_mutex_);
    return reader_.MarkDamaged(std::string(decoded.status().message()));
  }

  const StoreOptions options_;

  Mutex write_mutex_ ABSL_ACQUIRED_BEFORE(read_mutex_);
  // Declared before `reader_`, so that it closes last. Only the last connection can checkpoint.
  Database writer_ ABSL_GUARDED_BY(write_mutex_);
  EpochFile epoch_file_ ABSL_GUARDED_BY(write_mutex_);

  // Never held during a write to the disk. No other process can write the database, so the copies
  // of its state below cannot go stale.
  Mutex read_mutex_;
  Database reader_ ABSL_GUARDED_BY(read_mutex_);
  StoreExtent extent_ ABSL_GUARDED_BY(read_mutex_);
  Head head_ ABSL_GUARDED_BY(read_mutex_);
  // The map that Load() rebuilt, which spares the first Latest() a second replay.
  std::optional<Map> loaded_ ABSL_GUARDED_BY(read_mutex_);
};

// The checking connection is closed on return, since it would keep the store's connections out.
absl::StatusOr<StoreExtent> CreateOrCheck(const std::filesystem::path& path) {
  RETURN_IF_ERROR(CreateStoreFileIfMissing(path));
  ASSIGN_OR_RETURN(const CheckedFile file, CheckStoreFile(path));
  return file.extent;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& state_dir,
                                                       StoreOptions options) {
  if (options.history == 0 || options.snapshot_every == 0) {
    return absl::InvalidArgumentError("a store's history and snapshot interval must be at least 1");
  }
  RETURN_IF_ERROR(CreateFolder(state_dir));
  const std::filesystem::path path = state_dir / kStoreFile;
  ASSIGN_OR_RETURN(StoreExtent extent, CreateOrCheck(path));

  const auto damage = std::make_shared<DamageLatch>();
  ASSIGN_OR_RETURN(Database writer, Database::Open(path, damage));
  // Compact() empties the log. The automatic checkpoint is only for a daemon that is never idle.
  // The query opens the log, and so takes a lock that the connection then keeps.
  RETURN_IF_ERROR(
      writer.Run("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 16384;"
                 "PRAGMA journal_size_limit = 8388608; SELECT 0 FROM records LIMIT 1"));
  writer.CheckpointOnClose();
  ASSIGN_OR_RETURN(Database reader, Database::Open(path, damage));
  auto store = std::make_unique<SqliteStore>(std::move(writer), std::move(reader),
                                             std::move(extent), options);
  RETURN_IF_ERROR(store->Load());
  return store;
}

}  // namespace mapperd
