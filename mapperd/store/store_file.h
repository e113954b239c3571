// The SQLite store's files: how they are created, and checked before anything is written to them.
// There are three tables, `records`, `deltas` and `snapshots`, each of (epoch, bytes).
#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "common/base/files.h"
#include "mapperd/store/database.h"
#include "mapperd/store/history.h"

namespace mapperd {

// The last epoch whose commit returned, noted beside the database. SQLite takes a damaged or
// missing write-ahead log for one that a crash cut short, and silently goes back to an earlier
// commit: this tells the two apart. It is not synced, so it may be behind but never ahead.
class EpochMark {
 public:
  static std::uint64_t Read(const std::filesystem::path& database);  // 0 if there is none.
  explicit EpochMark(const std::filesystem::path& database);
  void Set(std::uint64_t epoch);

 private:
  Descriptor file_;
};

struct StoreFile {
  Database database;
  StoreExtent extent;
  EpochMark mark;
};

absl::StatusOr<StoreFile> OpenStoreFile(const std::filesystem::path& path);

struct CheckedFile {
  Database database;
  StoreExtent extent;
};

// Checks a store as OpenStoreFile does, for a caller that only reads. NotFound if there is none.
absl::StatusOr<CheckedFile> InspectStoreFile(const std::filesystem::path& path);

// The bytes of the rows that `source` selects: the SQL that follows FROM.
absl::StatusOr<std::vector<std::string>> ReadRows(Database& database, std::string_view source);
// The snapshot that `epoch` is rebuilt from, as SQL.
std::string BaseOf(std::uint64_t epoch);
// What Replay() needs for `epoch`.
absl::StatusOr<std::vector<std::string>> ReadRowsOf(Database& database, std::uint64_t epoch);

}  // namespace mapperd
