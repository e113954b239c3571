// Moves a cluster's history from SQLite to etcd.
#pragma once

#include <filesystem>
#include <string>

#include "mapperd/election/etcd_cluster.h"

namespace mapperd {

// Locks `state_dir`, copies its store, reads the copy back, and only then makes it etcd's history.
// The SQLite files are only read. After a failure or a crash it may be run again, and after success
// too. Returns a line for the admin.
//   AlreadyExists       a daemon runs in `state_dir`
//   NotFound            `state_dir` has no history
//   FailedPrecondition  etcd has another history
absl::StatusOr<std::string> MoveToEtcd(const std::filesystem::path& state_dir,
                                       const EtcdClusterOptions& options, const Keyring& keyring);

// FailedPrecondition, naming the command that moves it, if `state_dir` has a history and etcd has
// none. Other errors are those of reading either store. Lock the folder first.
absl::Status RefuseUnmovedStore(const std::filesystem::path& state_dir, Store& etcd_store);

}  // namespace mapperd
