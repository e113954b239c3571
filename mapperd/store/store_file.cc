#include "mapperd/store/store_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/numbers.h"
#include "common/codec/envelope.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr int kApplicationId = 0x4d415044;  // "MAPD".
constexpr int kSchemaVersion = 1;
constexpr int kPageBytes = 4096;

std::string EpochFilePath(const std::filesystem::path& database) {
  return database.string() + "-epoch";
}

// Must run before SQLite opens the file, since SQLite deletes the log of a missing or empty file.
absl::Status CheckPresent(const std::filesystem::path& path) {
  struct stat about{};
  if (stat(path.c_str(), &about) == 0) {
    if (about.st_size >= kPageBytes) return absl::OkStatus();
    return DamagedStore(path, fmt::format("it has only {} bytes", about.st_size));
  }
  if (errno != ENOENT) return FileError("open", path);
  if (lstat(path.c_str(), &about) == 0) return DamagedStore(path, "it is a link to nothing");
  if (stat((path.string() + "-wal").c_str(), &about) == 0 && about.st_size > 0) {
    return DamagedStore(path, "it is missing, though its write-ahead log is there");
  }
  return absl::NotFoundError(fmt::format("there is no store at {}", path.string()));
}

absl::Status CheckVersion(Database& database) {
  ASSIGN_OR_RETURN(const std::int64_t id, database.Number("PRAGMA application_id"));
  ASSIGN_OR_RETURN(const std::int64_t version, database.Number("PRAGMA user_version"));
  if (id != kApplicationId || version < 1) return database.MarkDamaged("it is not a store of maps");
  if (version == kSchemaVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(
      fmt::format("the store {} has schema version {}, and this release reads up to {}: run the "
                  "newer mapperd that wrote it, or set another state_dir",
                  database.path().string(), version, kSchemaVersion));
}

// Checks the checksum of every row of `table`, and returns the rows' epochs.
absl::StatusOr<EpochSet> CheckTable(Database& database, std::string_view table,
                                    codec::Content content) {
  EpochSet epochs;
  const auto check = [&](std::int64_t epoch, std::string_view bytes) {
    epochs.Append(epoch, epoch);
    if (codec::MessageReader::Open(content, bytes).ok()) return absl::OkStatus();
    return database.MarkDamaged(fmt::format("epoch {} fails its checksum in {}", epoch, table));
  };
  RETURN_IF_ERROR(ForEachRow(database, table, check));
  return epochs;
}

// Whether each run of records is built from a snapshot and an unbroken chain of deltas, with no
// delta left over. That tells a jump from lost rows, since a jump has a snapshot and no delta.
bool IsComplete(const EpochSet& records, const EpochSet& deltas, const EpochSet& snapshots) {
  if (snapshots.oldest() > records.oldest() || snapshots.latest() > records.latest()) return false;
  EpochSet needed;
  for (const auto [first, last] : records.runs()) {
    // The oldest run may have been pruned, and its snapshot then lies before its first record.
    const std::uint64_t base = first == records.oldest() ? snapshots.oldest() : first;
    if (!snapshots.Contains(base)) return false;
    if (base < last) needed.Append(base + 1, last);
  }
  return deltas == needed;
}

absl::StatusOr<StoreExtent> CheckContent(Database& database) {
  ASSIGN_OR_RETURN(const std::int64_t pages_are_sound,
                   database.Number("SELECT quick_check = 'ok' FROM pragma_quick_check(1)"));
  if (!pages_are_sound) return database.MarkDamaged("its pages do not add up");
  using codec::Content;
  ASSIGN_OR_RETURN(const EpochSet records, CheckTable(database, "records", Content::kRecord));
  ASSIGN_OR_RETURN(const EpochSet deltas, CheckTable(database, "deltas", Content::kDelta));
  ASSIGN_OR_RETURN(const EpochSet snapshots, CheckTable(database, "snapshots", Content::kMap));
  if (!IsComplete(records, deltas, snapshots)) {
    return database.MarkDamaged("some epochs are missing");
  }
  const std::string epoch_file = EpochFilePath(database.path());
  std::uint64_t committed = 0;
  if (absl::SimpleAtoi(ReadFile(epoch_file, 64).value_or(""), &committed) &&
      committed > records.latest()) {
    return database.MarkDamaged(
        fmt::format("it ends at epoch {}, though epoch {} was committed; to go on from the earlier "
                    "one, remove {}",
                    records.latest(), committed, epoch_file));
  }
  return StoreExtent{records, snapshots.latest()};
}

}  // namespace

EpochFile::EpochFile(const std::filesystem::path& database)
    : file_(open(EpochFilePath(database).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644)) {}

void EpochFile::Set(std::uint64_t epoch) {
  // A failure is ignored: the commit is durable already, and a file that falls behind is harmless.
  const std::string text = fmt::format("{:<20}\n", epoch);
  std::ignore = pwrite(file_.get(), text.data(), text.size(), 0);
}

// The file appears whole, by rename. An empty file is therefore always damage, never a first start.
absl::Status CreateStoreFileIfMissing(const std::filesystem::path& path) {
  if (!absl::IsNotFound(CheckPresent(path))) return absl::OkStatus();
  const std::string schema = fmt::format(
      "PRAGMA page_size = {}; PRAGMA application_id = {}; PRAGMA user_version = {};"
      "CREATE TABLE records (epoch INTEGER PRIMARY KEY, bytes BLOB NOT NULL);"
      "CREATE TABLE deltas (epoch INTEGER PRIMARY KEY, bytes BLOB NOT NULL);"
      "CREATE TABLE snapshots (epoch INTEGER PRIMARY KEY, bytes BLOB NOT NULL);",
      kPageBytes, kApplicationId, kSchemaVersion);
  ASSIGN_OR_RETURN(const std::string image, Database::Image(schema));
  unlink(EpochFilePath(path).c_str());
  return ReplaceFile(path, image);
}

absl::StatusOr<CheckedFile> CheckStoreFile(const std::filesystem::path& path) {
  RETURN_IF_ERROR(CheckPresent(path));
  ASSIGN_OR_RETURN(Database database, Database::Open(path));
  // With this, the check also fails if this very process has the store open.
  RETURN_IF_ERROR(database.Run("PRAGMA locking_mode = EXCLUSIVE"));
  RETURN_IF_ERROR(CheckVersion(database));
  ASSIGN_OR_RETURN(StoreExtent extent, CheckContent(database));
  return CheckedFile{std::move(database), std::move(extent)};
}

absl::Status ForEachRow(Database& database, std::string_view source, Database::RowVisitor visit) {
  return database.ForEach(fmt::format("SELECT epoch, bytes FROM {} ORDER BY epoch", source), visit);
}

absl::StatusOr<std::vector<std::string>> ReadRows(Database& database, std::string_view source) {
  std::vector<std::string> rows;
  const auto keep = [&](std::int64_t, std::string_view bytes) {
    rows.emplace_back(bytes);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachRow(database, source, keep));
  return rows;
}

std::string BaseSnapshotSql(std::uint64_t epoch) {
  return fmt::format("(SELECT max(epoch) FROM snapshots WHERE epoch <= {})", epoch);
}

absl::StatusOr<std::vector<std::string>> ReadRowsToReplay(Database& database, Epoch epoch) {
  return ReadRows(database,
                  fmt::format("snapshots WHERE epoch = {0} UNION ALL "
                              "SELECT epoch, bytes FROM deltas WHERE epoch > {0} AND epoch <= {1}",
                              BaseSnapshotSql(Raw(epoch)), Raw(epoch)));
}

}  // namespace mapperd
