#include "mapperd/coordinator/store_calls.h"

#include "core/commit/decide.h"
#include "core/util/status_macros.h"
#include "mapperd/election/move_to_etcd.h"

namespace mapperd {
namespace {

constexpr std::size_t kMaxEpochsSearched = 100;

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

// The switches may be any number of epochs behind, or in the middle of an epoch. Only an epoch that
// moved working routes can make this daemon's own LFTs look like another engine's.
absl::StatusOr<bool> IsForeignToHistory(Store& store, const Routes& lfts, const Map& draft) {
  ASSIGN_OR_RETURN(const std::vector<EpochRecord> records, store.History(kMaxEpochsSearched + 1));
  for (std::size_t i = 0; i + 1 < records.size(); ++i) {
    const EpochRecord& record = records[i];
    // The moved routes are counted only when an epoch is activated.
    if (record.routes.excess > 0 || record.install_state == InstallState::kCommitted) {
      const absl::StatusOr<Map> before = store.MapAt(records[i + 1].epoch);
      if (absl::IsNotFound(before.status())) break;  // It has just been pruned.
      RETURN_IF_ERROR(before.status());
      if (before->mode != Mode::kRoute) break;
      if (!IsForeign(lfts, draft, *before)) return false;
    }
    if (record.install_state == InstallState::kInstalled) break;
  }
  return true;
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
  const absl::StatusOr<bool> is_foreign = IsForeignToHistory(store, call.lfts, *call.draft);
  if (!is_foreign.ok()) return StoreFailure(call.call, is_foreign.status());
  return commit::HistoryRead{call.call, *is_foreign};
}

}  // namespace mapperd
