#include "mapperd/coordinator/store_calls.h"

#include "core/commit/foreign_tables.h"
#include "core/util/status_macros.h"
#include "mapperd/election/move_to_etcd.h"

namespace mapperd {
namespace {

constexpr std::size_t kMaxEpochsSearched = 1000;

commit::StoreFailed StoreFailure(commit::CallId call, const absl::Status& error) {
  using enum commit::StoreFailed::Kind;
  if (absl::IsUnavailable(error)) return {call, kUnknown, error};
  return {call, absl::IsAborted(error) ? kConflict : kRefused, error};
}

absl::StatusOr<commit::MapPtr> Latest(Store& store, const std::vector<commit::MapPtr>& known,
                                      const std::optional<std::filesystem::path>& sqlite_dir) {
  ASSIGN_OR_RETURN(const Head head, store.ReadHead());
  if (head.epoch == Epoch{}) {
    if (sqlite_dir) RETURN_IF_ERROR(RefuseUnmovedStore(*sqlite_dir, store));
    return std::make_shared<const Map>();
  }
  for (const commit::MapPtr& map : known) {
    if (head == Head{map->epoch, map->changed_at}) return map;
  }
  ASSIGN_OR_RETURN(std::optional<Map> latest, store.Latest());
  return std::make_shared<const Map>(std::move(latest).value_or(Map()));
}

}  // namespace

commit::Event LoadLatest(Store& store, const commit::LoadLatest& call,
                         const std::optional<std::filesystem::path>& sqlite_dir) {
  const absl::StatusOr<commit::MapPtr> latest = Latest(store, call.known, sqlite_dir);
  if (!latest.ok()) return StoreFailure(call.call, latest.status());
  return commit::Loaded{call.call, *latest};
}

commit::Event WriteMap(Store& store, const commit::WriteMap& call, Stopwatch stopwatch) {
  const absl::Status status = store.Commit(*call.previous, *call.next, call.record);
  if (!status.ok()) return StoreFailure(call.call, status);
  commit::Written written{call.call, call.record};
  stopwatch.Lap(StepKind::kCommit, written.record);
  return written;
}

commit::Event ReadHistory(Store& store, const commit::ReadHistory& call) {
  const absl::StatusOr<std::vector<EpochRecord>> records = store.History(kMaxEpochsSearched);
  if (!records.ok()) return StoreFailure(call.call, records.status());
  const absl::StatusOr<bool> is_foreign = IsForeignToHistory(
      call.lfts, *call.draft, *records, [&](Epoch epoch) { return store.MapAt(epoch); });
  if (!is_foreign.ok()) return StoreFailure(call.call, is_foreign.status());
  return commit::HistoryRead{call.call, *is_foreign};
}

}  // namespace mapperd
