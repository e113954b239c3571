#include "mapperd/store/store_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/numbers.h"
#include "common/codec/envelope.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr int kApplicationId = 0x4d415044;  // "MAPD".
constexpr int kSchemaVersion = 1;
constexpr int kPageBytes = 4096;

std::string MarkPath(const std::filesystem::path& database) { return database.string() + "-epoch"; }

// The file appears whole, by rename, so an empty one is always damage and never a first start.
absl::Status Create(const std::filesystem::path& path) {
  absl::StatusOr<std::string> image = Database::Image(
      fmt::format("PRAGMA page_size = {}; PRAGMA application_id = {}; PRAGMA user_version = {};"
                  "CREATE TABLE records (epoch INTEGER PRIMARY KEY, bytes BLOB NOT NULL);"
                  "CREATE TABLE deltas (epoch INTEGER PRIMARY KEY, bytes BLOB NOT NULL);"
                  "CREATE TABLE snapshots (epoch INTEGER PRIMARY KEY, bytes BLOB NOT NULL);",
                  kPageBytes, kApplicationId, kSchemaVersion));
  if (!image.ok()) return image.status();
  unlink(MarkPath(path).c_str());
  return ReplaceFile(path, *image);
}

// Comes before SQLite, which deletes the log of a database that is missing or empty.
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
  const absl::StatusOr<std::int64_t> id = database.Number("PRAGMA application_id");
  if (!id.ok()) return id.status();
  const absl::StatusOr<std::int64_t> version = database.Number("PRAGMA user_version");
  if (!version.ok()) return version.status();
  if (*id != kApplicationId || *version < 1) return database.Distrust("it is not a store of maps");
  if (*version == kSchemaVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(
      fmt::format("the store {} has schema version {}, and this release reads up to {}: run the "
                  "newer mapperd that wrote it, or set another state_dir",
                  database.path().string(), *version, kSchemaVersion));
}

absl::Status CheckPages(Database& database) {
  return database.ForEach("SELECT 0, quick_check FROM pragma_quick_check(1)",
                          [&](std::int64_t, std::string_view verdict) {
                            return verdict == "ok" ? absl::OkStatus()
                                                   : database.Distrust("its pages do not add up");
                          });
}

struct Span {
  std::uint64_t first = 0, last = 0, count = 0;

  bool Is(std::uint64_t from, std::uint64_t to) const {
    return from > to ? count == 0 : first == from && last == to && count == to - from + 1;
  }
};

absl::Status CheckTable(Database& database, std::string_view table, codec::Content content,
                        Span& span) {
  return database.ForEach(
      fmt::format("SELECT epoch, bytes FROM {} ORDER BY epoch", table),
      [&](std::int64_t epoch, std::string_view bytes) {
        if (span.count++ == 0) span.first = epoch;
        span.last = epoch;
        if (codec::MessageReader::Open(content, bytes).ok()) {
          return absl::OkStatus();
        }
        return database.Distrust(fmt::format("epoch {} fails its checksum in {}", epoch, table));
      });
}

absl::StatusOr<StoreExtent> CheckContent(Database& database) {
  Span records, deltas, snapshots;
  absl::Status status = CheckPages(database);
  status.Update(CheckTable(database, "records", codec::Content::kRecord, records));
  status.Update(CheckTable(database, "deltas", codec::Content::kDelta, deltas));
  status.Update(CheckTable(database, "snapshots", codec::Content::kMap, snapshots));
  if (!status.ok()) return status;

  const bool is_new = records.count + deltas.count + snapshots.count == 0;
  const bool is_whole = snapshots.count > 0 && records.Is(records.first, records.last) &&
                        snapshots.first <= records.first && snapshots.last <= records.last &&
                        deltas.Is(snapshots.first + 1, records.last);
  if (!is_new && !is_whole) return database.Distrust("some epochs are missing");
  if (const std::uint64_t mark = EpochMark::Read(database.path()); mark > records.last) {
    return database.Distrust(
        fmt::format("it ends at epoch {}, though epoch {} was committed; to go on from the earlier "
                    "one, remove {}",
                    records.last, mark, MarkPath(database.path())));
  }
  return StoreExtent{.oldest = records.first, .latest = records.last, .snapshot = snapshots.last};
}

}  // namespace

std::uint64_t EpochMark::Read(const std::filesystem::path& database) {
  std::uint64_t epoch = 0;
  return absl::SimpleAtoi(ReadFile(MarkPath(database), 64).value_or(""), &epoch) ? epoch : 0;
}

EpochMark::EpochMark(const std::filesystem::path& database)
    : file_(open(MarkPath(database).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644)) {}

void EpochMark::Set(std::uint64_t epoch) {
  // The commit is durable already, and a mark that falls behind does no harm.
  const std::string text = fmt::format("{:<20}\n", epoch);
  std::ignore = pwrite(file_.get(), text.data(), text.size(), 0);
}

absl::StatusOr<CheckedFile> InspectStoreFile(const std::filesystem::path& path) {
  if (absl::Status present = CheckPresent(path); !present.ok()) return present;
  absl::StatusOr<Database> database = Database::Open(path);
  if (!database.ok()) return database.status();
  // No other program can then delay a commit, and no shared-memory file needs room on a full disk.
  absl::Status status = database->Run("PRAGMA locking_mode = EXCLUSIVE");
  if (status.ok()) status = CheckVersion(*database);
  if (!status.ok()) return status;
  const absl::StatusOr<StoreExtent> extent = CheckContent(*database);
  if (!extent.ok()) return extent.status();
  return CheckedFile{*std::move(database), *extent};
}

absl::StatusOr<StoreFile> OpenStoreFile(const std::filesystem::path& path) {
  if (absl::IsNotFound(CheckPresent(path))) {
    if (absl::Status created = Create(path); !created.ok()) return created;
  }
  absl::StatusOr<CheckedFile> file = InspectStoreFile(path);
  if (!file.ok()) return file.status();

  // Compact() empties the log. The automatic checkpoint is only for a daemon that is never idle.
  absl::Status status = file->database.Run(
      "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 16384;"
      "PRAGMA journal_size_limit = 8388608");
  if (!status.ok()) return status;
  file->database.Trust();
  return StoreFile{std::move(file->database), file->extent, EpochMark(path)};
}

absl::StatusOr<std::vector<std::string>> ReadRows(Database& database, std::string_view source) {
  std::vector<std::string> rows;
  absl::Status read = database.ForEach(fmt::format("SELECT epoch, bytes FROM {}", source),
                                       [&](std::int64_t, std::string_view bytes) {
                                         rows.emplace_back(bytes);
                                         return absl::OkStatus();
                                       });
  if (!read.ok()) return read;
  return rows;
}

std::string BaseOf(std::uint64_t epoch) {
  return fmt::format("(SELECT max(epoch) FROM snapshots WHERE epoch <= {})", epoch);
}

absl::StatusOr<std::vector<std::string>> ReadRowsOf(Database& database, std::uint64_t epoch) {
  return ReadRows(
      database,
      fmt::format(
          "snapshots WHERE epoch = {0} UNION ALL "
          "SELECT epoch, bytes FROM deltas WHERE epoch > {0} AND epoch <= {1} ORDER BY epoch",
          BaseOf(epoch), epoch));
}

}  // namespace mapperd
