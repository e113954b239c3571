#include "mapperd/store/etcd_store.h"

#include "common/codec/codec.h"
#include "core/util/status_macros.h"
#include "mapperd/store/etcd_tables.h"

namespace mapperd::etcd {
namespace {

// Caches nothing of what etcd holds, since another candidate may change that at any time.
class EtcdStore final : public Store {
 public:
  EtcdStore(Client& client, Keys keys, std::optional<Term> term, StoreOptions options)
      : client_(client), tables_(client, std::move(keys), term), options_(options) {}

  absl::StatusOr<Head> ReadHead() override { return tables_.ReadHead(); }

  absl::StatusOr<std::optional<Map>> Latest() override { return Rebuild(std::nullopt); }

  absl::StatusOr<Map> MapAt(Epoch epoch) override {
    ASSIGN_OR_RETURN(std::optional<Map> map, Rebuild(epoch));
    return *std::move(map);
  }

  absl::Status Commit(const Map& previous, const Map& next, const EpochRecord& record) override {
    ASSIGN_OR_RETURN(const EncodedCommit rows, EncodeCommit(previous, next, record));
    const MutexLock lock(commit_mutex_);
    if (previous.epoch == Epoch{}) RETURN_IF_ERROR(tables_.Clear());
    return tables_.Append(HeadOf(previous), HeadOf(next), rows);
  }

  absl::Status Amend(const EpochRecord& record) override {
    ASSIGN_OR_RETURN(const TableIndex index, tables_.LoadIndex());
    RETURN_IF_ERROR(index.extent.CheckKept(record.epoch, options_));
    return tables_.ReplaceRecord(Raw(record.epoch), EncodeRecord(record));
  }

  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t limit) override {
    ASSIGN_OR_RETURN(const TableIndex index, tables_.LoadIndex());
    const EpochSet wanted = index.extent.Kept(options_).Newest(limit);
    std::vector<std::string> rows;
    for (const auto [first, last] : wanted.runs()) {
      RETURN_IF_ERROR(tables_.Read(StoreTable::kRecords, first, last, rows));
    }
    absl::StatusOr<std::vector<EpochRecord>> records = DecodeHistory(rows);
    if (!records.ok()) return tables_.MarkDamaged(std::string(records.status().message()));
    return records;
  }

  absl::Status Compact(const Map& latest) override {
    const MutexLock lock(compact_mutex_);
    if (HeadOf(latest) == compacted_) return absl::OkStatus();
    ASSIGN_OR_RETURN(const TableIndex index, tables_.LoadIndex());
    if (HeadOf(latest) != index.head || index.head == Head{}) return absl::OkStatus();

    RETURN_IF_ERROR(tables_.Prune(index, index.extent.Kept(options_).oldest()));
    if (index.extent.IsSnapshotDue(options_)) {
      ASSIGN_OR_RETURN(const std::string bytes, CheckAndEncodeMap(latest));
      RETURN_IF_ERROR(tables_.Add(StoreTable::kSnapshots, Raw(latest.epoch), bytes));
      // mapperd never reads a past revision. Compacting only up to the previous snapshot leaves
      // some revisions for any other user of this etcd.
      RETURN_IF_ERROR(client_.Compact(index.snapshots.back().mod_revision));
    }
    compacted_ = index.head;
    return absl::OkStatus();
  }

 private:
  // Returns the map of `wanted`, or with no epoch the latest map, if there is one.
  absl::StatusOr<std::optional<Map>> Rebuild(std::optional<Epoch> wanted) {
    // The leader may prune rows while they are being read, so a failed replay is tried again. The
    // store is damaged only if a new index still points to the rows that failed.
    absl::Status failure;
    std::pair<std::uint64_t, Epoch> failed_rows;
    while (true) {
      ASSIGN_OR_RETURN(const TableIndex index, tables_.LoadIndex());
      if (!wanted && index.head == Head{}) return std::nullopt;
      const Epoch epoch = wanted.value_or(index.head.epoch);
      RETURN_IF_ERROR(index.extent.CheckKept(epoch, options_));
      const std::uint64_t base = index.BaseSnapshot(Raw(epoch));
      if (failed_rows == std::pair(base, epoch)) {
        return tables_.MarkDamaged(std::string(failure.message()));
      }

      std::vector<std::string> rows;
      RETURN_IF_ERROR(tables_.Read(StoreTable::kSnapshots, base, base, rows));
      RETURN_IF_ERROR(tables_.Read(StoreTable::kDeltas, base + 1, Raw(epoch), rows));
      absl::StatusOr<Map> map = Replay(rows, epoch);
      if (map.ok()) return std::optional(*std::move(map));
      failure = map.status();
      failed_rows = {base, epoch};
    }
  }

  Client& client_;
  Tables tables_;
  const StoreOptions options_;
  Mutex commit_mutex_;  // Without it, two uploads of one epoch would keep undoing each other.
  Mutex compact_mutex_;
  Head compacted_ ABSL_GUARDED_BY(compact_mutex_);  // The last head that needed no more work.
};

}  // namespace

std::unique_ptr<Store> MakeStore(Client& client, Keys keys, std::optional<Term> term,
                                 StoreOptions options) {
  return std::make_unique<EtcdStore>(client, std::move(keys), term, options);
}

}  // namespace mapperd::etcd
