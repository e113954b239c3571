// One SQLite connection, whose errors are statuses that name the file. For one thread at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

struct sqlite3;

namespace mapperd {

// DataLoss, with what the admin should do.
absl::Status DamagedStore(const std::filesystem::path& path, std::string_view cause);

class Database {
 public:
  // Gets a row's first column as a number, and its second, if any, as bytes.
  using RowVisitor = absl::FunctionRef<absl::Status(std::int64_t, std::string_view)>;

  // Opens an existing file. Until Trust(), closing it writes nothing.
  static absl::StatusOr<Database> Open(const std::filesystem::path& path);
  // The file that `script` makes of an empty database.
  static absl::StatusOr<std::string> Image(const std::string& script);

  const std::filesystem::path& path() const { return path_; }
  void Trust();
  // Returns DamagedStore(), as does every later call: nothing more is written.
  absl::Status Distrust(std::string_view cause);

  absl::Status Run(const std::string& script);
  absl::Status Run(const std::string& statement, std::string_view blob);  // Binds `blob` to "?".
  absl::Status ForEach(const std::string& query, RowVisitor visit);
  absl::StatusOr<std::int64_t> Number(const std::string& query);  // 0 for NULL or no row.
  // Commits what `work` does, or undoes it on any failure.
  absl::Status Transact(absl::FunctionRef<absl::Status()> work);

 private:
  explicit Database(std::filesystem::path path);
  absl::Status Execute(const std::string& sql, std::optional<std::string_view> blob,
                       RowVisitor visit);
  absl::Status Check(int code);

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  absl::Status damage_;
};

}  // namespace mapperd
