// The SQLite store's files: how they are created, and checked before anything is written to them.
// There are three tables, `records`, `deltas` and `snapshots`, each of (epoch, bytes).
#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "mapperd/host/files.h"
#include "mapperd/store/database.h"

namespace mapperd {

// The epochs that the tables hold, all 0 in a new store.
struct StoreExtent {
  std::uint64_t oldest = 0;
  std::uint64_t latest = 0;
  std::uint64_t snapshot = 0;  // The newest.
};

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

}  // namespace mapperd
