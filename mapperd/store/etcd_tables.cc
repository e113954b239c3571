#include "mapperd/store/etcd_tables.h"

#include "absl/random/random.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd::etcd {
namespace {

std::string FormatHead(Head head) {
  return fmt::format("{} {}", Raw(head.epoch), head.changed_at.time_since_epoch().count());
}

// The row of a delta or a snapshot starts with the line "SIZE NONCE". When a write finds its row
// already there, the nonce tells whether a duplicate of that same request wrote the row.
std::string NewRowHeader(std::size_t size) {
  return fmt::format("{} {:016x}\n", size, absl::Uniform<std::uint64_t>(absl::BitGen()));
}

absl::Status NotLeader() {
  return absl::AbortedError("this candidate does not hold the lead, so it cannot write to etcd");
}

absl::Status HasHistory() { return absl::AbortedError("etcd has a history for this cluster"); }

// Returns the epochs from `oldest` to the head, without the gaps that `jumps` mark. Returns nullopt
// if a run of epochs is impossible or has no snapshot to start from. `jumps` is newest first.
std::optional<EpochSet> StoredEpochs(const TableIndex& index, std::uint64_t oldest,
                                     const std::vector<KeyValue>& jumps) {
  if (index.BaseSnapshot(oldest) == 0) return std::nullopt;
  EpochSet epochs;
  std::uint64_t first = oldest;
  for (auto jump = jumps.rbegin(); jump != jumps.rend(); ++jump) {
    const std::uint64_t to = Keys::EpochOf(jump->key);
    std::uint64_t from = 0;
    if (!absl::SimpleAtoi(jump->value, &from) || from < first || from >= to ||
        index.BaseSnapshot(to) != to) {
      return std::nullopt;
    }
    epochs.Append(std::exchange(first, to), from);
  }
  if (first > Raw(index.head.epoch)) return std::nullopt;
  epochs.Append(first, Raw(index.head.epoch));
  return epochs;
}

}  // namespace

std::uint64_t TableIndex::BaseSnapshot(std::uint64_t epoch) const {
  const auto after = std::ranges::upper_bound(snapshots, epoch, {}, &Row::epoch);
  return after == snapshots.begin() ? 0 : std::prev(after)->epoch;
}

absl::Status Tables::MarkDamaged(std::string_view cause) {
  return damage_.Set(absl::DataLossError(
      fmt::format("the store under {} in etcd is damaged: {}; restore etcd from a backup",
                  Printable(keys_.root()), cause)));
}

// Every read also checks the format version.
absl::StatusOr<TxnResponse> Tables::Fetch(std::vector<RequestOp> gets, std::size_t response_bytes) {
  RETURN_IF_ERROR(damage_.status());
  gets.emplace_back(Get{{keys_.Format()}});
  ASSIGN_OR_RETURN(TxnResponse response,
                   client_.Txn({.success = std::move(gets), .response_bytes = response_bytes}));
  RETURN_IF_ERROR(keys_.CheckFormat(response.First(response.responses.size() - 1)));
  return response;
}

absl::StatusOr<KeyValue> Tables::FetchKey(std::string key, std::size_t response_bytes) {
  ASSIGN_OR_RETURN(const TxnResponse response, Fetch({Get{{std::move(key)}}}, response_bytes));
  return response.First(0);
}

// A write need not check the format version: only a leader changes it, and the term fences that.
absl::StatusOr<TxnResponse> Tables::FencedWrite(TxnRequest txn) {
  RETURN_IF_ERROR(damage_.status());
  if (!term_) return NotLeader();
  const auto term = static_cast<Revision>(*term_);
  txn.compare.emplace_back(ModRevisionIs{keys_.Leader(), term});
  txn.failure.emplace_back(Get{{keys_.Leader()}});
  ASSIGN_OR_RETURN(TxnResponse response, client_.Txn(txn));
  if (!response.succeeded && response.First(txn.failure.size() - 1).mod_revision != term) {
    return NotLeader();
  }
  return response;
}

absl::StatusOr<Head> Tables::ParseHead(const KeyValue& head) {
  if (head.mod_revision == 0) return Head{};
  const std::pair<std::string, std::string> words = absl::StrSplit(head.value, ' ');
  std::uint64_t epoch = 0;
  std::int64_t ms = 0;
  if (!absl::SimpleAtoi(words.first, &epoch) || !absl::SimpleAtoi(words.second, &ms) ||
      epoch == 0) {
    return MarkDamaged("its head cannot be read");
  }
  return Head{Epoch{epoch}, Time{std::chrono::milliseconds{ms}}};
}

Compare Tables::HeadIs(Head head) const {
  if (head == Head{}) return ModRevisionIs{keys_.HeadKey(), 0};
  return ValueIs{keys_.HeadKey(), FormatHead(head)};
}

absl::StatusOr<Head> Tables::ReadHead() {
  ASSIGN_OR_RETURN(const KeyValue head, FetchKey(keys_.HeadKey()));
  return ParseHead(head);
}

absl::StatusOr<TableIndex> Tables::LoadIndex() {
  enum { kHead, kOldestRecord, kJumps, kSnapshots, kSnapshotUploads, kDeltaUploads };
  ASSIGN_OR_RETURN(
      const TxnResponse found,
      Fetch({Get{{keys_.HeadKey()}}, Get{keys_.Rows(StoreTable::kRecords), 1},
             Get{keys_.JumpsUpTo(UINT64_MAX)}, Get{keys_.Rows(StoreTable::kSnapshots)},
             Get{keys_.Uploads(StoreTable::kSnapshots)}, Get{keys_.Uploads(StoreTable::kDeltas)}}));
  TableIndex index{.revision = found.revision};
  ASSIGN_OR_RETURN(index.head, ParseHead(found.First(kHead)));
  if (index.head == Head{}) return index;

  const auto list = [&](int operation, StoreTable table, std::vector<TableIndex::Row>& rows) {
    for (const KeyValue& row : found.responses[operation]) {
      rows.push_back({table, Keys::EpochOf(row.key), row.mod_revision});
    }
  };
  list(kSnapshots, StoreTable::kSnapshots, index.snapshots);
  list(kSnapshotUploads, StoreTable::kSnapshots, index.uploads);
  list(kDeltaUploads, StoreTable::kDeltas, index.uploads);
  std::optional<EpochSet> epochs =
      StoredEpochs(index, Keys::EpochOf(found.First(kOldestRecord).key), found.responses[kJumps]);
  if (!epochs) return MarkDamaged("some epochs are missing");
  index.extent = {*std::move(epochs), index.BaseSnapshot(Raw(index.head.epoch))};
  return index;
}

absl::Status Tables::Read(StoreTable table, std::uint64_t first, std::uint64_t last,
                          std::vector<std::string>& rows) {
  const std::uint64_t page_size = table == StoreTable::kRecords ? 256 : 8;
  for (std::uint64_t from = first; from <= last; from += page_size) {
    const Range range = keys_.Rows(table, from, std::min(from + page_size, last + 1));
    ASSIGN_OR_RETURN(const TxnResponse page, Fetch({Get{range}}, kChunkBytes));
    for (const KeyValue& row : page.responses[0]) {
      ASSIGN_OR_RETURN(rows.emplace_back(),
                       table == StoreTable::kRecords ? row.value : Assemble(table, row));
    }
  }
  return absl::OkStatus();
}

// The chunks of a row never change, so they need not be read at one revision.
absl::StatusOr<std::string> Tables::Assemble(StoreTable table, const KeyValue& row) {
  std::size_t size = 0;
  if (!absl::SimpleAtoi(row.value.substr(0, row.value.find(' ')), &size)) return "";
  std::string bytes = row.value.substr(row.value.find('\n') + 1);
  for (std::size_t index = 0; bytes.size() < size; ++index) {
    ASSIGN_OR_RETURN(const KeyValue chunk,
                     FetchKey(keys_.Chunk(table, Keys::EpochOf(row.key), index), kChunkBytes));
    if (chunk.mod_revision == 0) break;
    bytes += chunk.value;
  }
  return bytes;
}

// Writes `bytes` as chunks, and returns a comparison that holds for as long as those chunks are
// intact. That works because whoever deletes an upload's chunks also changes the upload's key.
// Returns nullopt if the row exists, or if another upload has replaced this one.
absl::StatusOr<std::optional<ModRevisionIs>> Tables::Upload(StoreTable table, std::uint64_t epoch,
                                                            std::string_view bytes,
                                                            const std::string& header) {
  const std::string key = keys_.Upload(table, epoch);
  ASSIGN_OR_RETURN(const KeyValue earlier, FetchKey(key));
  const TxnRequest begin{
      {ModRevisionIs{key, earlier.mod_revision}, ModRevisionIs{keys_.Row(table, epoch), 0}},
      {Put{key, header}, Delete{keys_.Chunks(table, epoch, epoch + 1)}},
      {Get{{key}}}};
  ASSIGN_OR_RETURN(const TxnResponse begun, FencedWrite(begin));
  if (!begun.succeeded && begun.First(0).value != header) return std::nullopt;
  ModRevisionIs is_intact{key, begun.succeeded ? begun.revision : begun.First(0).mod_revision};

  for (std::size_t index = 0; index * kChunkBytes < bytes.size(); ++index) {
    Put chunk{keys_.Chunk(table, epoch, index),
              std::string(bytes.substr(index * kChunkBytes, kChunkBytes))};
    ASSIGN_OR_RETURN(const TxnResponse written, FencedWrite({{is_intact}, {std::move(chunk)}}));
    if (!written.succeeded) return std::nullopt;
  }
  return is_intact;
}

// Adds a delta or a snapshot as part of `txn`. Returns false if the row exists, or if one of the
// transaction's comparisons fails.
absl::StatusOr<bool> Tables::Insert(StoreTable table, std::uint64_t epoch, std::string_view bytes,
                                    TxnRequest txn) {
  const std::string key = keys_.Row(table, epoch);
  const std::string header = NewRowHeader(bytes.size());
  // Even a small snapshot goes in a chunk, so that LoadIndex() can list the snapshots cheaply.
  if (table == StoreTable::kDeltas && bytes.size() <= kChunkBytes) {
    txn.success.emplace_back(Put{key, header + std::string(bytes)});
  } else {
    ASSIGN_OR_RETURN(const auto is_intact, Upload(table, epoch, bytes, header));
    if (!is_intact) return false;
    txn.compare.emplace_back(*is_intact);
    txn.success.emplace_back(Delete{{is_intact->key}});
    txn.success.emplace_back(Put{key, header});
  }
  txn.compare.emplace_back(ModRevisionIs{key, 0});
  const absl::StatusOr<TxnResponse> response = FencedWrite(std::move(txn));
  if (response.ok() && response->succeeded) return true;
  if (absl::IsUnavailable(response.status())) return response.status();

  // The row may be ours all the same. The failure may be that of a duplicate of the request, or
  // this may be the write that filled etcd.
  ASSIGN_OR_RETURN(const KeyValue row, FetchKey(key));
  if (row.value.starts_with(header)) return true;
  RETURN_IF_ERROR(response.status());
  return false;
}

absl::Status Tables::Append(Head previous, Head next, const EncodedCommit& rows) {
  const std::uint64_t epoch = Raw(next.epoch);
  TxnRequest txn{{HeadIs(previous)},
                 {Put{keys_.HeadKey(), FormatHead(next)},
                  Put{keys_.Row(StoreTable::kRecords, epoch), rows.record}}};
  if (previous != Head{} && epoch != Raw(previous.epoch) + 1) {
    txn.success.emplace_back(Put{keys_.Jump(epoch), std::to_string(Raw(previous.epoch))});
  }
  ASSIGN_OR_RETURN(const bool added, Insert(rows.table, epoch, rows.map, std::move(txn)));
  if (added) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Head head, ReadHead());
  return DoesNotFollow(next.epoch, head.epoch);
}

absl::Status Tables::Add(StoreTable table, std::uint64_t epoch, std::string_view bytes) {
  if (table != StoreTable::kRecords) return Insert(table, epoch, bytes, {}).status();
  const std::string key = keys_.Row(table, epoch);
  return FencedWrite({{ModRevisionIs{key, 0}}, {Put{key, std::string(bytes)}}}).status();
}

// A compare-and-swap, so that a late duplicate cannot undo a later change or revive a pruned row.
absl::Status Tables::ReplaceRecord(std::uint64_t epoch, const std::string& bytes) {
  const std::string key = keys_.Row(StoreTable::kRecords, epoch);
  ASSIGN_OR_RETURN(KeyValue row, FetchKey(key));
  while (row.mod_revision != 0) {
    ASSIGN_OR_RETURN(
        const TxnResponse response,
        FencedWrite({{ModRevisionIs{key, row.mod_revision}}, {Put{key, bytes}}, {Get{{key}}}}));
    row = response.First(0);
    if (response.succeeded || row.value == bytes) return absl::OkStatus();
  }
  return absl::NotFoundError(fmt::format("epoch {} is no longer in the history", epoch));
}

absl::Status Tables::Prune(const TableIndex& index, std::uint64_t oldest) {
  for (const auto& [table, epoch, mod_revision] : index.uploads) {
    // A commit of this term may still be uploading a later epoch.
    if (epoch > Raw(index.head.epoch) && term_ && mod_revision > static_cast<Revision>(*term_)) {
      continue;
    }
    const std::string key = keys_.Upload(table, epoch);
    const TxnRequest clear{{ModRevisionIs{key, mod_revision}},
                           {Delete{{key}}, Delete{keys_.Chunks(table, epoch, epoch + 1)}}};
    RETURN_IF_ERROR(FencedWrite(clear).status());
  }
  if (oldest == index.extent.epochs.oldest()) return absl::OkStatus();
  const std::uint64_t base = index.BaseSnapshot(oldest);
  return FencedWrite({.success = {Delete{keys_.JumpsUpTo(oldest)},
                                  Delete{keys_.Rows(StoreTable::kRecords, 1, oldest)},
                                  Delete{keys_.Rows(StoreTable::kDeltas, 0, base + 1)},
                                  Delete{keys_.Chunks(StoreTable::kDeltas, 0, base + 1)},
                                  Delete{keys_.Rows(StoreTable::kSnapshots, 0, base)},
                                  Delete{keys_.Chunks(StoreTable::kSnapshots, 0, base)}}})
      .status();
}

absl::Status Tables::Clear() {
  const Range all = PrefixRange(keys_.Tables());
  while (true) {
    ASSIGN_OR_RETURN(const TableIndex index, LoadIndex());
    if (index.head != Head{}) return HasHistory();
    // With UnchangedSince, a late duplicate of this request cannot delete newer rows.
    ASSIGN_OR_RETURN(
        const TxnResponse response,
        FencedWrite({{HeadIs({}), UnchangedSince{all, index.revision}}, {Delete{all}}}));
    if (response.succeeded) return absl::OkStatus();
  }
}

absl::Status Tables::Publish(const EpochSet& epochs, Head latest) {
  const std::vector<EpochSet::Run>& runs = epochs.runs();
  for (std::size_t i = 1; i < runs.size(); ++i) {
    const Put jump{keys_.Jump(runs[i].first), std::to_string(runs[i - 1].last)};
    RETURN_IF_ERROR(FencedWrite({{HeadIs({})}, {jump}}).status());
  }
  const Put head{keys_.HeadKey(), FormatHead(latest)};
  ASSIGN_OR_RETURN(const TxnResponse response,
                   FencedWrite({{HeadIs({})}, {head}, {Get{{head.key}}}}));
  const bool is_ours = response.succeeded || response.First(0).value == head.value;
  return is_ours ? absl::OkStatus() : HasHistory();
}

}  // namespace mapperd::etcd
