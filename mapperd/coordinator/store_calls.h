// The store's side of CommitMachine's effects. Each function blocks for as long as the store does,
// so none may run on the coordinator's thread. Each returns the event that answers its effect.
#pragma once

#include <filesystem>
#include <optional>

#include "common/base/clock.h"
#include "core/commit/commit_events.h"
#include "mapperd/store/store.h"

namespace mapperd {

// With etcd, `sqlite_dir` is the state_dir. If etcd has no history but that folder has one in
// SQLite, the load fails until `mapperd --move-to-etcd` has been run.
commit::Event LoadLatest(Store& store, const commit::LoadLatest& call,
                         const std::optional<std::filesystem::path>& sqlite_dir);

commit::Event WriteMap(Store& store, const commit::WriteMap& call, Stopwatch stopwatch);

// Finds out whether LFTs that look like another routing engine's are those of a recent epoch.
commit::Event ReadHistory(Store& store, const commit::ReadHistory& call);

}  // namespace mapperd
