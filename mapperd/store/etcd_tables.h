// A history's three tables as keys of etcd, with large rows in chunks.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mapperd/election/etcd_cluster.h"
#include "mapperd/store/etcd_keys.h"

namespace mapperd::etcd {

inline constexpr std::size_t kChunkBytes = 512 << 10;  // etcd takes requests of up to 1.5 MiB.

// What the tables held at one moment. While there is no head they count as empty.
struct Survey {
  struct Row {
    StoreTable table{};
    std::uint64_t epoch = 0;
    Revision written_at = 0;
  };
  Revision revision = 0;
  Head head;
  StoreExtent extent;
  std::vector<Row> snapshots;  // Oldest first.
  std::vector<Row> uploads;    // Begun, and neither finished nor cleared.

  // The epoch of the snapshot that `epoch` is rebuilt from, or 0.
  std::uint64_t BaseOf(std::uint64_t epoch) const;
};

// Any thread may call it. Every write is Aborted unless `term` holds the lease at that moment.
class Tables {
 public:
  Tables(Client& client, Keys keys, std::optional<Term> term)
      : client_(client), keys_(std::move(keys)), term_(term) {}

  absl::StatusOr<Head> ReadHead();
  absl::StatusOr<Survey> Look();
  // Those rows that there are. One that has lost a chunk comes back short.
  absl::StatusOr<std::vector<std::string>> Read(StoreTable table, std::uint64_t from,
                                                std::uint64_t last);

  // Moves the head and adds the rows, all at one moment: in one call to etcd, for a small delta.
  absl::Status Append(Head previous, Head next, const EncodedCommit& rows);
  absl::Status Add(StoreTable table, std::uint64_t epoch, std::string_view bytes);  // A new row.
  absl::Status ReplaceRecord(std::uint64_t epoch, const std::string& bytes);
  // Removes what is not needed for the epochs from `oldest`, and uploads that cannot be finished.
  // It must not run beside an Add.
  absl::Status Prune(const Survey& survey, std::uint64_t oldest);

  // These two are Aborted if there is a head.
  absl::Status Clear();               // Removes what an unfinished move or first commit left.
  absl::Status Publish(Head latest);  // Makes the rows that were added the history.

  absl::Status Damaged(std::string_view cause) const;  // DataLoss, with what the admin should do.

 private:
  absl::StatusOr<Outcome> Fetch(std::vector<Operation> gets, std::size_t answer_bytes = 0);
  absl::StatusOr<Outcome> Write(Transaction transaction);
  absl::StatusOr<Head> ParseHead(const Entry& entry) const;
  Condition HeadIs(Head head) const;
  absl::StatusOr<bool> Insert(StoreTable table, std::uint64_t epoch, std::string_view bytes,
                              Transaction transaction);
  absl::StatusOr<std::optional<WrittenAt>> Upload(StoreTable table, std::uint64_t epoch,
                                                  std::string_view bytes, const std::string& label);
  absl::StatusOr<std::string> Assemble(StoreTable table, const Entry& row);

  Client& client_;
  const Keys keys_;
  const std::optional<Term> term_;
};

}  // namespace mapperd::etcd
