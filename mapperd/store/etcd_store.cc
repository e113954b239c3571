#include "mapperd/store/etcd_store.h"

#include <algorithm>
#include <mutex>

#include "common/codec/codec.h"
#include "mapperd/store/etcd_tables.h"

namespace mapperd::etcd {
namespace {

// It keeps no copy of what etcd holds, since another candidate may change that at any time.
class EtcdStore final : public Store {
 public:
  EtcdStore(Client& client, Keys keys, std::optional<Term> term, StoreOptions options)
      : client_(client), tables_(client, std::move(keys), term), options_(options) {}

  absl::StatusOr<Head> ReadHead() override {
    if (absl::Status sound = Damage(); !sound.ok()) return sound;
    return Noting(tables_.ReadHead());
  }

  absl::StatusOr<std::optional<Map>> Latest() override { return Rebuild(std::nullopt); }

  absl::StatusOr<Map> MapAt(Epoch epoch) override {
    absl::StatusOr<std::optional<Map>> map = Rebuild(epoch);
    if (!map.ok()) return map.status();
    return **std::move(map);
  }

  absl::Status Commit(const Map& previous, const Map& next, const EpochRecord& record) override {
    const absl::StatusOr<EncodedCommit> rows = EncodeCommit(previous, next, record);
    if (!rows.ok()) return rows.status();
    const std::lock_guard lock(committing_);
    absl::Status status = Damage();
    if (status.ok() && previous.epoch == Epoch{}) status = tables_.Clear();
    return status.ok() ? tables_.Append(HeadOf(previous), HeadOf(next), *rows) : status;
  }

  absl::Status Amend(const EpochRecord& record) override {
    const absl::StatusOr<Survey> survey = Look();
    if (!survey.ok()) return survey.status();
    absl::Status kept = survey->extent.CheckKept(record.epoch, options_);
    return kept.ok() ? tables_.ReplaceRecord(Raw(record.epoch), EncodeRecord(record)) : kept;
  }

  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) override {
    const absl::StatusOr<Survey> survey = Look();
    if (!survey.ok()) return survey.status();
    const std::uint64_t latest = survey->extent.latest;
    const std::uint64_t from = latest + 1 - std::min<std::uint64_t>(most, latest);
    absl::StatusOr<std::vector<std::string>> rows = tables_.Read(
        StoreTable::kRecords, std::max(from, survey->extent.OldestKept(options_)), latest);
    if (!rows.ok()) return rows.status();
    std::ranges::reverse(*rows);
    absl::StatusOr<std::vector<EpochRecord>> records = DecodeRecords(*rows);
    return records.ok() ? std::move(records) : Distrust(records.status());
  }

  absl::Status Compact(const Map& latest) override {
    const std::lock_guard lock(compacting_);
    if (HeadOf(latest) == compacted_) return absl::OkStatus();
    const absl::StatusOr<Survey> survey = Look();
    if (!survey.ok()) return survey.status();
    if (HeadOf(latest) != survey->head || survey->head == Head{}) return absl::OkStatus();

    absl::Status status = tables_.Prune(*survey, survey->extent.OldestKept(options_));
    if (status.ok() && survey->extent.IsSnapshotDue(options_)) {
      const absl::StatusOr<std::string> bytes = CheckAndEncodeMap(latest);
      if (!bytes.ok()) return bytes.status();
      status = tables_.Add(StoreTable::kSnapshots, Raw(latest.epoch), *bytes);
      // We never read a past revision. The lag is for whoever else uses this etcd.
      if (status.ok()) status = client_.Compact(survey->snapshots.back().written_at);
    }
    if (status.ok()) compacted_ = survey->head;
    return status;
  }

 private:
  absl::StatusOr<Survey> Look() {
    if (absl::Status sound = Damage(); !sound.ok()) return sound;
    return Noting(tables_.Look());
  }

  // The map of `wanted`, or else the latest.
  absl::StatusOr<std::optional<Map>> Rebuild(std::optional<Epoch> wanted) {
    absl::Status failure;
    std::pair<std::uint64_t, Epoch> failed;
    while (true) {
      const absl::StatusOr<Survey> survey = Look();
      if (!survey.ok()) return survey.status();
      if (!wanted && survey->head == Head{}) return std::nullopt;
      const Epoch epoch = wanted.value_or(survey->head.epoch);
      if (absl::Status kept = survey->extent.CheckKept(epoch, options_); !kept.ok()) return kept;
      // Rows may be pruned while they are read. Only those that are still needed are damaged.
      const std::uint64_t base = survey->BaseOf(Raw(epoch));
      if (failed == std::pair(base, epoch)) return Distrust(failure);

      auto rows = tables_.Read(StoreTable::kSnapshots, base, base);
      if (!rows.ok()) return rows.status();
      auto deltas = tables_.Read(StoreTable::kDeltas, base + 1, Raw(epoch));
      if (!deltas.ok()) return deltas.status();
      std::ranges::move(*deltas, std::back_inserter(*rows));
      absl::StatusOr<Map> map = Replay(*rows, epoch);
      if (map.ok()) return std::optional(*std::move(map));
      failure = map.status();
      failed = {base, epoch};
    }
  }

  absl::Status Damage() {
    const std::lock_guard lock(mutex_);
    return damage_;
  }

  template <typename T>
  absl::StatusOr<T> Noting(absl::StatusOr<T> result) {
    const std::lock_guard lock(mutex_);
    if (absl::IsDataLoss(result.status())) damage_ = result.status();
    return result;
  }

  absl::Status Distrust(const absl::Status& cause) {
    const std::lock_guard lock(mutex_);
    return damage_ = tables_.Damaged(std::string(cause.message()));
  }

  Client& client_;
  Tables tables_;
  const StoreOptions options_;
  std::mutex committing_;  // Two uploads of one epoch would undo each other.
  std::mutex compacting_;
  Head compacted_;  // There is nothing more to do for it.
  std::mutex mutex_;
  absl::Status damage_;
};

}  // namespace

std::unique_ptr<Store> MakeStore(Client& client, Keys keys, std::optional<Term> term,
                                 StoreOptions options) {
  return std::make_unique<EtcdStore>(client, std::move(keys), term, options);
}

}  // namespace mapperd::etcd
