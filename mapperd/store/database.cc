#include "mapperd/store/database.h"

#include <sqlite3.h>

#include <cstring>

#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// This VFS holds an exclusive lock against other processes, so none of them can delay a commit.
// It keeps the index of the write-ahead log on the heap, so no shared-memory file needs room on a
// full disk. Unlike locking_mode=EXCLUSIVE, it lets this process have a second connection.
constexpr char kVfs[] = "unix-excl";

}  // namespace

absl::Status DamagedStore(const std::filesystem::path& path, std::string_view cause) {
  return absl::DataLossError(fmt::format(
      "the store {0} is damaged ({1}), and was left as it is: restore {0}* from a backup, or move "
      "those files elsewhere to start again with no history and no drains",
      path.string(), Printable(cause)));
}

void Database::Closer::operator()(sqlite3* connection) const {
  const int leave_log = !checkpoint || !damage->status().ok();
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, leave_log, nullptr);
  sqlite3_close(connection);
}

absl::StatusOr<Database> Database::Open(const std::filesystem::path& path,
                                        std::shared_ptr<DamageLatch> damage) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE, kVfs);
  Database database(path, {connection, Closer{std::move(damage)}});
  RETURN_IF_ERROR(database.ToStatus(code));
  if (sqlite3_db_readonly(connection, "main") == 1) return database.ToStatus(SQLITE_READONLY);
  return database;
}

absl::StatusOr<std::string> Database::Image(const std::string& script) {
  ASSIGN_OR_RETURN(Database database, Open(":memory:"));
  RETURN_IF_ERROR(database.Run(script));
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> image(
      sqlite3_serialize(database.connection_.get(), "main", &size, 0), sqlite3_free);
  if (!image) return database.ToStatus(SQLITE_NOMEM);
  return std::string(reinterpret_cast<const char*>(image.get()), size);
}

absl::Status Database::ToStatus(int code) {
  const auto message = [&](std::string_view what) {
    return fmt::format("the store {} {}", path_.string(), what);
  };
  switch (code) {
    case SQLITE_OK:
    case SQLITE_DONE:
      return absl::OkStatus();
    case SQLITE_ERROR:  // Our statements are fixed, so this means that the schema is not ours.
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return MarkDamaged(sqlite3_errmsg(connection_.get()));
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(message("is on a full disk: free some space there"));
    case SQLITE_BUSY:
      return absl::UnavailableError(message("is open in another program: stop that first"));
    case SQLITE_READONLY:
      return absl::PermissionDeniedError(
          message("is read-only: let the daemon's user write it and its folder"));
    default:
      const int error = sqlite3_system_errno(connection_.get());
      return absl::UnavailableError(
          message(fmt::format("cannot be used: {}{}", sqlite3_errstr(code),
                              error != 0 ? fmt::format(" ({})", std::strerror(error)) : "")));
  }
}

absl::Status Database::Run(const std::string& script) {
  RETURN_IF_ERROR(damage().status());
  return ToStatus(sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Database::Run(const std::string& statement, std::string_view blob) {
  return ForEach(statement, [](auto, auto) { return absl::OkStatus(); }, blob);
}

absl::Status Database::ForEach(const std::string& query, RowVisitor visit,
                               std::optional<std::string_view> blob) {
  RETURN_IF_ERROR(damage().status());
  sqlite3_stmt* statement = nullptr;
  int code = sqlite3_prepare_v2(connection_.get(), query.c_str(), -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  if (code == SQLITE_OK && blob) {
    code = sqlite3_bind_blob64(statement, 1, blob->data(), blob->size(), SQLITE_STATIC);
  }
  RETURN_IF_ERROR(ToStatus(code));
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    std::string_view bytes;
    if (sqlite3_column_count(statement) > 1) {
      const auto* data = static_cast<const char*>(sqlite3_column_blob(statement, 1));
      bytes = std::string_view(data, sqlite3_column_bytes(statement, 1));
    }
    RETURN_IF_ERROR(visit(sqlite3_column_int64(statement, 0), bytes));
  }
  return ToStatus(code);
}

absl::StatusOr<std::int64_t> Database::Number(const std::string& query) {
  std::int64_t result = 0;
  RETURN_IF_ERROR(ForEach(query, [&](std::int64_t number, std::string_view) {
    result = number;
    return absl::OkStatus();
  }));
  return result;
}

absl::Status Database::Transact(absl::FunctionRef<absl::Status(Database&)> work) {
  absl::Status status = Run("BEGIN IMMEDIATE");
  if (status.ok()) status = work(*this);
  if (status.ok()) status = Run("COMMIT");
  // After some errors SQLite has already rolled back, and this ROLLBACK fails harmlessly.
  if (!status.ok()) sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return status;
}

}  // namespace mapperd
