#include "mapperd/store/database.h"

#include <sqlite3.h>

#include <cstring>

#include "core/fabric/fabric.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {

absl::Status DamagedStore(const std::filesystem::path& path, std::string_view cause) {
  return absl::DataLossError(fmt::format(
      "the store {0} is damaged ({1}), and was left as it is: restore {0}* from a backup, or move "
      "those files elsewhere to start again with no history and no drains",
      path.string(), Printable(cause)));
}

Database::Database(std::filesystem::path path)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close) {}

absl::StatusOr<Database> Database::Open(const std::filesystem::path& path) {
  Database database(path);
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE, nullptr);
  database.connection_.reset(connection);
  if (absl::Status opened = database.Check(code); !opened.ok()) return opened;
  if (sqlite3_db_readonly(connection, "main") == 1) return database.Check(SQLITE_READONLY);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  return database;
}

absl::StatusOr<std::string> Database::Image(const std::string& script) {
  absl::StatusOr<Database> database = Open(":memory:");
  if (!database.ok()) return database.status();
  if (absl::Status ran = database->Run(script); !ran.ok()) return ran;
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> image(
      sqlite3_serialize(database->connection_.get(), "main", &size, 0), sqlite3_free);
  if (!image) return database->Check(SQLITE_NOMEM);
  return std::string(reinterpret_cast<const char*>(image.get()), size);
}

void Database::Trust() {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
}

absl::Status Database::Distrust(std::string_view cause) {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  damage_.Update(DamagedStore(path_, cause));
  return damage_;
}

absl::Status Database::Check(int code) {
  const auto message = [&](std::string_view what) {
    return fmt::format("the store {} {}", path_.string(), what);
  };
  switch (code) {
    case SQLITE_OK:
    case SQLITE_DONE:
      return absl::OkStatus();
    case SQLITE_ERROR:  // Our statements are fixed, so the schema is not ours.
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return Distrust(sqlite3_errmsg(connection_.get()));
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
  if (!damage_.ok()) return damage_;
  return Check(sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Database::Execute(const std::string& sql, std::optional<std::string_view> blob,
                               RowVisitor visit) {
  if (!damage_.ok()) return damage_;
  sqlite3_stmt* statement = nullptr;
  int code = sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  if (code == SQLITE_OK && blob) {
    code = sqlite3_bind_blob64(statement, 1, blob->data(), blob->size(), SQLITE_STATIC);
  }
  if (code != SQLITE_OK) return Check(code);
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    std::string_view bytes;
    if (sqlite3_column_count(statement) > 1) {
      const auto* data = static_cast<const char*>(sqlite3_column_blob(statement, 1));
      bytes = std::string_view(data, sqlite3_column_bytes(statement, 1));
    }
    absl::Status visited = visit(sqlite3_column_int64(statement, 0), bytes);
    if (!visited.ok()) return visited;
  }
  return Check(code);
}

absl::Status Database::Run(const std::string& statement, std::string_view blob) {
  return Execute(statement, blob, [](auto, auto) { return absl::OkStatus(); });
}

absl::Status Database::ForEach(const std::string& query, RowVisitor visit) {
  return Execute(query, std::nullopt, visit);
}

absl::StatusOr<std::int64_t> Database::Number(const std::string& query) {
  std::int64_t result = 0;
  absl::Status read = ForEach(query, [&](std::int64_t number, std::string_view) {
    result = number;
    return absl::OkStatus();
  });
  if (!read.ok()) return read;
  return result;
}

absl::Status Database::Transact(absl::FunctionRef<absl::Status()> work) {
  absl::Status status = Run("BEGIN IMMEDIATE");
  if (status.ok()) status = work();
  if (status.ok()) status = Run("COMMIT");
  // After some errors SQLite has rolled back by itself, and this one fails harmlessly.
  if (!status.ok()) sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return status;
}

}  // namespace mapperd
