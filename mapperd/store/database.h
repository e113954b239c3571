// One SQLite connection, whose errors are statuses that name the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "mapperd/store/history.h"

struct sqlite3;

namespace mapperd {

// Returns DataLoss, with a message that says what the admin should do.
absl::Status DamagedStore(const std::filesystem::path& path, std::string_view cause);

// For one thread at a time. Other processes are locked out of the file from the first statement on.
class Database {
 public:
  // Receives a row's first column as a number, and its second column, if any, as bytes.
  using RowVisitor = absl::FunctionRef<absl::Status(std::int64_t, std::string_view)>;

  // Opens an existing file. Connections to one file should share `damage`: once it is set, by one
  // of them or by the caller, all their calls fail with it and nothing more is written.
  static absl::StatusOr<Database> Open(
      const std::filesystem::path& path,
      std::shared_ptr<DamageLatch> damage = std::make_shared<DamageLatch>());
  // Runs `script` on an empty database, and returns the bytes of the resulting file.
  static absl::StatusOr<std::string> Image(const std::string& script);

  const std::filesystem::path& path() const { return path_; }
  // By default, closing the connection writes nothing. After this call, closing moves the
  // write-ahead log into the database, unless the store is damaged.
  void CheckpointOnClose() { connection_.get_deleter().checkpoint = true; }
  // Sets the damage latch to DamagedStore(), and returns the latch's status.
  absl::Status MarkDamaged(std::string_view why) { return damage().Set(DamagedStore(path_, why)); }

  absl::Status Run(const std::string& script);
  absl::Status Run(const std::string& statement, std::string_view blob);  // Binds `blob` to "?".
  absl::Status ForEach(const std::string& query, RowVisitor visit,
                       std::optional<std::string_view> blob = std::nullopt);
  absl::StatusOr<std::int64_t> Number(const std::string& query);  // 0 for NULL or for no row.
  // Runs `work` in a transaction, which is rolled back on any failure.
  absl::Status Transact(absl::FunctionRef<absl::Status(Database&)> work);

 private:
  struct Closer {
    std::shared_ptr<DamageLatch> damage;
    bool checkpoint = false;

    void operator()(sqlite3* connection) const;
  };

  Database(std::filesystem::path path, std::unique_ptr<sqlite3, Closer> connection)
      : path_(std::move(path)), connection_(std::move(connection)) {}
  DamageLatch& damage() { return *connection_.get_deleter().damage; }
  absl::Status ToStatus(int code);

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, Closer> connection_;
};

}  // namespace mapperd
