#include "mapperd/election/move_to_etcd.h"

#include <future>

#include "common/base/files.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/store/etcd_tables.h"
#include "mapperd/store/store_file.h"

namespace mapperd {
namespace {

constexpr std::chrono::seconds kElectionTimeout{10};

// Opens the SQLite store for reading. Returns NotFound if it is missing or holds no map.
absl::StatusOr<CheckedFile> OpenHistory(const std::filesystem::path& state_dir) {
  const std::filesystem::path path = state_dir / kStoreFile;
  std::error_code unknown;
  const bool had_log = std::filesystem::exists(path.string() + "-wal", unknown) || unknown;
  ASSIGN_OR_RETURN(CheckedFile file, CheckStoreFile(path));
  // SQLite creates an empty log even to read, and removes that log only in its final checkpoint.
  if (!had_log) file.database.CheckpointOnClose();
  if (!file.extent.epochs.empty()) return file;
  return absl::NotFoundError(fmt::format("the store {} holds no map", path.string()));
}

absl::Status CopyAndVerify(Database& database, etcd::Tables& tables) {
  const auto verify = [&](StoreTable table, std::uint64_t epoch, std::string_view bytes) {
    std::vector<std::string> rows;
    RETURN_IF_ERROR(tables.Read(table, epoch, epoch, rows));
    if (rows.size() == 1 && rows.front() == bytes) return absl::OkStatus();
    return absl::DataLossError(
        fmt::format("etcd did not give back epoch {} of {} as written", epoch, NameOf(table)));
  };
  RETURN_IF_ERROR(tables.Clear());
  for (const StoreTable table : kStoreTables) {
    const auto add = std::bind_front(&etcd::Tables::Add, &tables, table);
    RETURN_IF_ERROR(ForEachRow(database, NameOf(table), add));
  }
  for (const StoreTable table : kStoreTables) {
    RETURN_IF_ERROR(ForEachRow(database, NameOf(table), std::bind_front(verify, table)));
  }
  return absl::OkStatus();
}

// The term fences the copy: no candidate starts a history meanwhile, and no earlier move goes on
// writing.
absl::StatusOr<Term> WinElection(EtcdCluster& cluster, std::chrono::seconds lease) {
  auto won = std::make_shared<std::promise<Term>>();
  std::future<Term> term = won->get_future();
  cluster.Claim(true);
  cluster.Campaign([won](const Leadership& now) mutable {
    if (won && now.term) std::exchange(won, nullptr)->set_value(*now.term);
  });
  if (term.wait_for(kElectionTimeout) == std::future_status::ready) return term.get();
  // A lease is the first thing that a full etcd refuses, and that error is more helpful.
  RETURN_IF_ERROR(cluster.client().LeaseGrant(lease).status());
  return absl::UnavailableError("cannot take the lead in etcd: stop every candidate first");
}

}  // namespace

absl::StatusOr<std::string> MoveToEtcd(const std::filesystem::path& state_dir,
                                       const EtcdClusterOptions& options, const Keyring& keyring) {
  ASSIGN_OR_RETURN(const Descriptor lock, LockFolder(state_dir));
  ASSIGN_OR_RETURN(CheckedFile file, OpenHistory(state_dir));
  const std::string path = file.database.path().string();
  const EpochSet& epochs = file.extent.epochs;
  ASSIGN_OR_RETURN(const auto rows, ReadRowsToReplay(file.database, Epoch{epochs.latest()}));
  const absl::StatusOr<Map> latest = Replay(rows, Epoch{epochs.latest()});
  if (!latest.ok()) return DamagedStore(path, std::string(latest.status().message()));

  EtcdCluster cluster(options, keyring);
  const std::unique_ptr<Store> store = cluster.StoreFor(std::nullopt);
  ASSIGN_OR_RETURN(const Head head, store->ReadHead());
  if (head == Head{}) {
    ASSIGN_OR_RETURN(const Term term, WinElection(cluster, options.lease));
    etcd::Tables tables(cluster.client(), etcd::Keys(options.cluster), term);
    RETURN_IF_ERROR(CopyAndVerify(file.database, tables));
    RETURN_IF_ERROR(tables.Publish(epochs, HeadOf(*latest)));
    return fmt::format("moved epochs {} to {} into etcd; {} is no longer used", epochs.oldest(),
                       epochs.latest(), path);
  }
  const absl::StatusOr<Map> in_etcd = store->MapAt(latest->epoch);
  if (!in_etcd.ok() && !absl::IsNotFound(in_etcd.status())) return in_etcd.status();
  if (in_etcd.ok() && *in_etcd == *latest) return fmt::format("{} is in etcd already", path);
  return absl::FailedPreconditionError(
      fmt::format("etcd has a history for this cluster, up to epoch {}, which does not hold epoch "
                  "{} of {}; nothing was moved",
                  Raw(head.epoch), epochs.latest(), path));
}

absl::Status RefuseUnmovedStore(const std::filesystem::path& state_dir, Store& etcd_store) {
  ASSIGN_OR_RETURN(const Head head, etcd_store.ReadHead());
  if (head != Head{}) return absl::OkStatus();
  const absl::StatusOr<CheckedFile> file = OpenHistory(state_dir);
  if (!file.ok()) return absl::IsNotFound(file.status()) ? absl::OkStatus() : file.status();
  return absl::FailedPreconditionError(
      fmt::format("{} holds this cluster's maps and drains up to epoch {}, and etcd has none: stop "
                  "mapperd and run `mapperd --config FILE --move-to-etcd`",
                  file->database.path().string(), file->extent.epochs.latest()));
}

}  // namespace mapperd
