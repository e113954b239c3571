// The SQLite store's files: how they are created, checked and queried. The database has the tables
// `records`, `deltas` and `snapshots`, each with the columns (epoch, bytes).
#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "common/base/files.h"
#include "mapperd/store/database.h"
#include "mapperd/store/history.h"

namespace mapperd {

// A small file beside the database that holds the last epoch whose commit returned.
//
// SQLite treats a damaged or missing write-ahead log as one that a crash cut short, and silently
// goes back to an earlier commit. This file reveals such a loss. It is not synced, so it may be
// behind the database, but it is never ahead.
class EpochFile {
 public:
  explicit EpochFile(const std::filesystem::path& database);
  void Set(std::uint64_t epoch);

 private:
  Descriptor file_;
};

// Creates an empty store at `path`, unless there is a store there or the remains of one.
absl::Status CreateStoreFileIfMissing(const std::filesystem::path& path);

struct CheckedFile {
  Database database;  // No other connection can use the file while this one is open.
  StoreExtent extent;
};

// Checks the version, the pages, every row's checksum, and that no epoch is missing. Writes
// nothing. Returns NotFound if there is no store, and otherwise fails as OpenSqliteStore().
absl::StatusOr<CheckedFile> CheckStoreFile(const std::filesystem::path& path);

// Visits the epoch and bytes of the selected rows, oldest first. `source` is the SQL after FROM.
absl::Status ForEachRow(Database& database, std::string_view source, Database::RowVisitor visit);
// Returns the bytes of the rows that ForEachRow() visits.
absl::StatusOr<std::vector<std::string>> ReadRows(Database& database, std::string_view source);
// Returns an SQL expression for the epoch of the snapshot from which `epoch` is rebuilt.
std::string BaseSnapshotSql(std::uint64_t epoch);
// Returns the rows that Replay() needs for `epoch`.
absl::StatusOr<std::vector<std::string>> ReadRowsToReplay(Database& database, Epoch epoch);

}  // namespace mapperd
