#include "mapperd/election/move_to_etcd.h"

#include <future>

#include "common/base/folders.h"
#include "fmt/core.h"
#include "mapperd/election/election.h"
#include "mapperd/store/etcd_store.h"
#include "mapperd/store/etcd_tables.h"
#include "mapperd/store/store_file.h"

namespace mapperd {
namespace {

constexpr std::chrono::seconds kWaitForLead{10};

absl::StatusOr<CheckedFile> OpenHistory(const std::filesystem::path& state_dir) {
  const std::filesystem::path path = state_dir / kStoreFile;
  std::error_code unknown;
  const bool had_log = std::filesystem::exists(path.string() + "-wal", unknown) || unknown;
  absl::StatusOr<CheckedFile> file = InspectStoreFile(path);
  // SQLite makes an empty log even to read, and removes it only from a store that it may write.
  if (file.ok() && !had_log) file->database.Trust();
  if (!file.ok() || file->extent.latest != 0) return file;
  return absl::NotFoundError(fmt::format("the store {} holds no map", path.string()));
}

using RowJob = absl::FunctionRef<absl::Status(StoreTable, std::uint64_t, std::string_view)>;

absl::Status ForEachRow(Database& database, RowJob job) {
  for (const StoreTable table : kStoreTables) {
    absl::Status status = database.ForEach(
        fmt::format("SELECT epoch, bytes FROM {} ORDER BY epoch", NameOf(table)),
        [&](std::int64_t epoch, std::string_view bytes) { return job(table, epoch, bytes); });
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

absl::Status Copy(Database& database, etcd::Tables& tables) {
  if (absl::Status cleared = tables.Clear(); !cleared.ok()) return cleared;
  absl::Status copied =
      ForEachRow(database, [&](StoreTable table, std::uint64_t epoch, std::string_view bytes) {
        return tables.Add(table, epoch, bytes);
      });
  if (!copied.ok()) return copied;
  return ForEachRow(database, [&](StoreTable table, std::uint64_t epoch, std::string_view bytes) {
    const absl::StatusOr<std::vector<std::string>> rows = tables.Read(table, epoch, epoch);
    if (!rows.ok() || (rows->size() == 1 && rows->front() == bytes)) return rows.status();
    return absl::DataLossError(
        fmt::format("etcd did not give back epoch {} of {} as written", epoch, NameOf(table)));
  });
}

// The lead fences the copy: no candidate starts a history meanwhile, and no earlier move writes on.
absl::Status CopyAsLeader(Database& database, Head latest, etcd::Client& client,
                          const EtcdClusterOptions& options) {
  std::promise<Term> won;
  std::once_flag once;
  etcd::Election election(client, options);
  election.Claim(true);
  election.Campaign([&](const Leadership& now) {
    if (now.term) std::call_once(once, [&] { won.set_value(*now.term); });
  });
  std::future<Term> term = won.get_future();
  if (term.wait_for(kWaitForLead) != std::future_status::ready) {
    // A grant is the first thing that a full etcd refuses, and its error says more.
    if (const auto lease = client.Grant(options.lease); !lease.ok()) return lease.status();
    return absl::UnavailableError("cannot take the lead in etcd: stop every candidate first");
  }
  etcd::Tables tables(client, etcd::Keys(options.cluster), term.get());
  absl::Status copied = Copy(database, tables);
  return copied.ok() ? tables.Publish(latest) : copied;
}

}  // namespace

absl::StatusOr<std::string> MoveToEtcd(const std::filesystem::path& state_dir,
                                       const EtcdClusterOptions& options, const Keyring& keyring) {
  const absl::StatusOr<Descriptor> lock = LockFolder(state_dir);
  if (!lock.ok()) return lock.status();
  absl::StatusOr<CheckedFile> file = OpenHistory(state_dir);
  if (!file.ok()) return file.status();
  const std::string path = file->database.path().string();
  const StoreExtent extent = file->extent;
  const auto rows = ReadRowsOf(file->database, extent.latest);
  if (!rows.ok()) return rows.status();
  const absl::StatusOr<Map> latest = Replay(*rows, Epoch{extent.latest});
  if (!latest.ok()) return DamagedStore(path, std::string(latest.status().message()));

  const std::unique_ptr<etcd::Client> client = etcd::Client::Connect(options.members, keyring);
  const etcd::Keys keys(options.cluster);
  const std::unique_ptr<Store> store = etcd::MakeStore(*client, keys, std::nullopt, options.store);
  const absl::StatusOr<Head> head = store->ReadHead();
  if (!head.ok()) return head.status();
  if (*head == Head{}) {
    absl::Status copied = CopyAsLeader(file->database, HeadOf(*latest), *client, options);
    if (!copied.ok()) return copied;
    return fmt::format("moved epochs {} to {} into etcd; {} is no longer used", extent.oldest,
                       extent.latest, path);
  }
  const absl::StatusOr<Map> there = store->MapAt(latest->epoch);
  if (!there.ok() && !absl::IsNotFound(there.status())) return there.status();
  if (there.ok() && *there == *latest) return fmt::format("{} is in etcd already", path);
  return absl::FailedPreconditionError(
      fmt::format("etcd has a history for this cluster, up to epoch {}, which does not hold epoch "
                  "{} of {}; nothing was moved",
                  Raw(head->epoch), extent.latest, path));
}

absl::Status RefuseUnmovedStore(const std::filesystem::path& state_dir, Store& etcd_store) {
  const absl::StatusOr<Head> head = etcd_store.ReadHead();
  if (!head.ok() || *head != Head{}) return head.status();
  const absl::StatusOr<CheckedFile> file = OpenHistory(state_dir);
  if (!file.ok()) return absl::IsNotFound(file.status()) ? absl::OkStatus() : file.status();
  return absl::FailedPreconditionError(
      fmt::format("{} holds this cluster's maps and drains up to epoch {}, and etcd has none: stop "
                  "mapperd and run `mapperd --config FILE --move-to-etcd`",
                  file->database.path().string(), file->extent.latest));
}

}  // namespace mapperd
