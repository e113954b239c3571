// Moves a cluster's history from SQLite to etcd, for `mapperd --move-to-etcd`.
#pragma once

#include <filesystem>
#include <string>

#include "mapperd/election/etcd_cluster.h"

namespace mapperd {

// Locks `state_dir`, copies its store to etcd, and reads the copy back. Only then does it make the
// copy etcd's history. The SQLite files are only read. It is safe to run again, after a failure, a
// crash or success. Returns a line for the admin.
//   AlreadyExists       a daemon runs in `state_dir`
//   NotFound            `state_dir` has no history
//   FailedPrecondition  etcd has another history
absl::StatusOr<std::string> MoveToEtcd(const std::filesystem::path& state_dir,
                                       const EtcdClusterOptions& options, const Keyring& keyring);

// Returns FailedPrecondition, naming the command to run, if `state_dir` has a history and etcd has
// none. Other errors come from reading either store. The caller must have locked `state_dir`.
absl::Status RefuseUnmovedStore(const std::filesystem::path& state_dir, Store& etcd_store);

}  // namespace mapperd
