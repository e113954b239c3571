// A history's three tables as keys in etcd. Large rows are uploaded in chunks, and every write is
// fenced by the leader's term.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mapperd/store/etcd_store.h"

namespace mapperd::etcd {

inline constexpr std::size_t kChunkBytes = 512 << 10;  // etcd takes requests of up to 1.5 MiB.

// Which rows the tables held at one revision. While there is no head, the tables count as empty.
struct TableIndex {
  struct Row {
    StoreTable table{};
    std::uint64_t epoch = 0;
    Revision mod_revision = 0;
  };
  Revision revision = 0;
  Head head;
  StoreExtent extent;
  std::vector<Row> snapshots;  // Oldest first.
  std::vector<Row> uploads;    // Those that were begun, and neither finished nor cleared.

  // Returns the epoch of the snapshot from which `epoch` is rebuilt, or 0 if there is none.
  std::uint64_t BaseSnapshot(std::uint64_t epoch) const;
};

// Any thread may call it. Every write is Aborted unless `term` is the current term at that moment.
class Tables {
 public:
  Tables(Client& client, Keys keys, std::optional<Term> term)
      : client_(client), keys_(std::move(keys)), term_(term) {}

  absl::StatusOr<Head> ReadHead();
  absl::StatusOr<TableIndex> LoadIndex();
  // Appends to `rows` those rows from `first` to `last` that exist. A row that has lost a chunk is
  // cut short. The cost grows with the size of the range, so the range should not span a gap.
  absl::Status Read(StoreTable table, std::uint64_t first, std::uint64_t last,
                    std::vector<std::string>& rows);

  // Moves the head and adds the commit's rows, atomically. A small delta takes one call to etcd.
  absl::Status Append(Head previous, Head next, const EncodedCommit& rows);
  // Adds one row, unless the row exists.
  absl::Status Add(StoreTable table, std::uint64_t epoch, std::string_view bytes);
  absl::Status ReplaceRecord(std::uint64_t epoch, const std::string& bytes);
  // Deletes whatever the epochs from `oldest` on do not need, and uploads that can no longer
  // finish. It must not run at the same time as Add().
  absl::Status Prune(const TableIndex& index, std::uint64_t oldest);

  // Deletes the rows left by an unfinished `--move-to-etcd` or an unfinished first commit. Returns
  // Aborted if there is a head.
  absl::Status Clear();
  // Turns the rows that Add() wrote for `epochs` into the history. Aborted if there is a head.
  absl::Status Publish(const EpochSet& epochs, Head latest);

  // Returns DataLoss with what the admin should do. From then on, every call returns the same.
  absl::Status MarkDamaged(std::string_view cause);

 private:
  absl::StatusOr<TxnResponse> Fetch(std::vector<RequestOp> gets, std::size_t response_bytes = 0);
  absl::StatusOr<KeyValue> FetchKey(std::string key, std::size_t response_bytes = 0);
  absl::StatusOr<TxnResponse> FencedWrite(TxnRequest txn);
  absl::StatusOr<Head> ParseHead(const KeyValue& head);
  Compare HeadIs(Head head) const;
  absl::StatusOr<bool> Insert(StoreTable table, std::uint64_t epoch, std::string_view bytes,
                              TxnRequest txn);
  absl::StatusOr<std::optional<ModRevisionIs>> Upload(StoreTable table, std::uint64_t epoch,
                                                      std::string_view bytes,
                                                      const std::string& header);
  absl::StatusOr<std::string> Assemble(StoreTable table, const KeyValue& row);

  Client& client_;
  const Keys keys_;
  const std::optional<Term> term_;
  DamageLatch damage_;
};

}  // namespace mapperd::etcd
