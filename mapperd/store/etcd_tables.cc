#include "mapperd/store/etcd_tables.h"

#include "absl/random/random.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd::etcd {
namespace {

std::string FormatHead(Head head) {
  return fmt::format("{} {}", Raw(head.epoch), head.changed_at.time_since_epoch().count());
}

// A row of maps starts with the line "SIZE NONCE". The nonce tells a writer that the row which is
// in the way of its request was put there by a repeat of that same request.
std::string NewLabel(std::size_t size) {
  return fmt::format("{} {:016x}\n", size, absl::Uniform<std::uint64_t>(absl::BitGen()));
}

absl::Status Deposed() {
  return absl::AbortedError("this candidate does not hold the lead, so it cannot write to etcd");
}

absl::Status HasHistory() { return absl::AbortedError("etcd has a history for this cluster"); }

}  // namespace

std::uint64_t Survey::BaseOf(std::uint64_t epoch) const {
  const auto after = std::ranges::upper_bound(snapshots, epoch, {}, &Row::epoch);
  return after == snapshots.begin() ? 0 : std::prev(after)->epoch;
}

absl::Status Tables::Damaged(std::string_view cause) const {
  return absl::DataLossError(
      fmt::format("the store under {} in etcd is damaged: {}; restore etcd from a backup",
                  Printable(keys_.root()), cause));
}

absl::StatusOr<Outcome> Tables::Fetch(std::vector<Operation> gets, std::size_t answer_bytes) {
  gets.emplace_back(Get{{keys_.Format()}});
  const std::size_t format = gets.size() - 1;
  absl::StatusOr<Outcome> outcome =
      client_.Run({.then = std::move(gets), .answer_bytes = answer_bytes});
  if (!outcome.ok()) return outcome;
  if (absl::Status known = keys_.CheckFormat(outcome->First(format)); !known.ok()) return known;
  return outcome;
}

// The fence covers the format too, since only a leader changes that.
absl::StatusOr<Outcome> Tables::Write(Transaction transaction) {
  if (!term_) return Deposed();
  const auto fence = static_cast<Revision>(*term_);
  transaction.conditions.emplace_back(WrittenAt{keys_.Leader(), fence});
  transaction.otherwise.emplace_back(Get{{keys_.Leader()}});
  absl::StatusOr<Outcome> outcome = client_.Run(transaction);
  if (!outcome.ok() || outcome->held) return outcome;
  if (outcome->First(transaction.otherwise.size() - 1).written_at != fence) return Deposed();
  return outcome;
}

absl::StatusOr<Head> Tables::ParseHead(const Entry& entry) const {
  if (entry.written_at == 0) return Head{};
  const std::pair<std::string, std::string> words = absl::StrSplit(entry.value, ' ');
  std::uint64_t epoch = 0;
  std::int64_t ms = 0;
  if (!absl::SimpleAtoi(words.first, &epoch) || !absl::SimpleAtoi(words.second, &ms) ||
      epoch == 0) {
    return Damaged("its head cannot be read");
  }
  return Head{Epoch{epoch}, Time{std::chrono::milliseconds{ms}}};
}

Condition Tables::HeadIs(Head head) const {
  if (head == Head{}) return WrittenAt{keys_.HeadKey(), 0};
  return HasValue{keys_.HeadKey(), FormatHead(head)};
}

absl::StatusOr<Head> Tables::ReadHead() {
  const absl::StatusOr<Outcome> read = Fetch({Get{{keys_.HeadKey()}}});
  return read.ok() ? ParseHead(read->First(0)) : read.status();
}

absl::StatusOr<Survey> Tables::Look() {
  const absl::StatusOr<Outcome> read =
      Fetch({Get{{keys_.HeadKey()}}, Get{keys_.Rows(StoreTable::kRecords), 1},
             Get{keys_.Rows(StoreTable::kSnapshots)}, Get{keys_.Uploads(StoreTable::kSnapshots)},
             Get{keys_.Uploads(StoreTable::kDeltas)}});
  if (!read.ok()) return read.status();
  const absl::StatusOr<Head> head = ParseHead(read->First(0));
  if (!head.ok()) return head.status();
  Survey survey{read->revision, *head};
  if (*head == Head{}) return survey;

  const auto list = [&](std::size_t operation, StoreTable table, std::vector<Survey::Row>& rows) {
    for (const Entry& entry : read->found[operation]) {
      rows.push_back({table, Keys::EpochOf(entry.key), entry.written_at});
    }
  };
  list(2, StoreTable::kSnapshots, survey.snapshots);
  list(3, StoreTable::kSnapshots, survey.uploads);
  list(4, StoreTable::kDeltas, survey.uploads);
  const std::uint64_t oldest = Keys::EpochOf(read->First(1).key);
  const std::uint64_t latest = Raw(head->epoch);
  if (survey.BaseOf(oldest) == 0 || oldest > latest) return Damaged("some epochs are missing");
  survey.extent = {.oldest = oldest, .latest = latest, .snapshot = survey.BaseOf(latest)};
  return survey;
}

absl::StatusOr<std::vector<std::string>> Tables::Read(StoreTable table, std::uint64_t from,
                                                      std::uint64_t last) {
  const std::uint64_t page = table == StoreTable::kRecords ? 256 : 8;
  std::vector<std::string> rows;
  for (; from <= last; from += page) {
    const absl::StatusOr<Outcome> read =
        Fetch({Get{keys_.Rows(table, from, std::min(from + page, last + 1))}}, kChunkBytes);
    if (!read.ok()) return read.status();
    for (const Entry& entry : read->found[0]) {
      absl::StatusOr<std::string> row =
          table == StoreTable::kRecords ? entry.value : Assemble(table, entry);
      if (!row.ok()) return row.status();
      rows.push_back(*std::move(row));
    }
  }
  return rows;
}

// The chunks of a row never change, so they need not be read at one revision.
absl::StatusOr<std::string> Tables::Assemble(StoreTable table, const Entry& row) {
  std::size_t size = 0;
  if (!absl::SimpleAtoi(row.value.substr(0, row.value.find(' ')), &size)) return "";
  std::string bytes = row.value.substr(row.value.find('\n') + 1);
  for (std::size_t index = 0; bytes.size() < size; ++index) {
    const absl::StatusOr<Outcome> read =
        Fetch({Get{{keys_.Chunk(table, Keys::EpochOf(row.key), index)}}}, kChunkBytes);
    if (!read.ok()) return read.status();
    if (read->found[0].empty()) break;
    bytes += read->found[0].front().value;
  }
  return bytes;
}

// Returns what holds for as long as the chunks are whole and ours, or nothing if the row exists or
// another upload has taken its place. Whoever deletes the chunks of an upload changes its key too.
absl::StatusOr<std::optional<WrittenAt>> Tables::Upload(StoreTable table, std::uint64_t epoch,
                                                        std::string_view bytes,
                                                        const std::string& label) {
  const std::string key = keys_.Upload(table, epoch);
  const absl::StatusOr<Outcome> earlier = Fetch({Get{{key}}});
  if (!earlier.ok()) return earlier.status();
  const absl::StatusOr<Outcome> begun =
      Write({{WrittenAt{key, earlier->First(0).written_at}, WrittenAt{keys_.Row(table, epoch), 0}},
             {Put{key, label}, Delete{keys_.Chunks(table, epoch, epoch + 1)}},
             {Get{{key}}}});
  if (!begun.ok()) return begun.status();
  if (!begun->held && begun->First(0).value != label) return std::nullopt;
  WrittenAt ours{key, begun->held ? begun->revision : begun->First(0).written_at};

  for (std::size_t index = 0; index * kChunkBytes < bytes.size(); ++index) {
    const absl::StatusOr<Outcome> put =
        Write({{ours},
               {Put{keys_.Chunk(table, epoch, index),
                    std::string(bytes.substr(index * kChunkBytes, kChunkBytes))}}});
    if (!put.ok()) return put.status();
    if (!put->held) return std::nullopt;
  }
  return ours;
}

// Adds a row of maps as part of `transaction`. False if it exists, or a condition does not hold.
absl::StatusOr<bool> Tables::Insert(StoreTable table, std::uint64_t epoch, std::string_view bytes,
                                    Transaction transaction) {
  const std::string key = keys_.Row(table, epoch);
  const std::string label = NewLabel(bytes.size());
  // Snapshots always go in chunks, which keeps the list of them short to read.
  if (table == StoreTable::kDeltas && bytes.size() <= kChunkBytes) {
    transaction.then.emplace_back(Put{key, label + std::string(bytes)});
  } else {
    const absl::StatusOr<std::optional<WrittenAt>> upload = Upload(table, epoch, bytes, label);
    if (!upload.ok()) return upload.status();
    if (!*upload) return false;
    transaction.conditions.emplace_back(**upload);
    transaction.then.emplace_back(Delete{{(*upload)->key}});
    transaction.then.emplace_back(Put{key, label});
  }
  transaction.conditions.emplace_back(WrittenAt{key, 0});
  const absl::StatusOr<Outcome> outcome = Write(std::move(transaction));
  if (outcome.ok() && outcome->held) return true;
  if (absl::IsUnavailable(outcome.status())) return outcome.status();

  // This may be the answer to a repeat, or to the very write that filled etcd.
  const absl::StatusOr<Outcome> there = Fetch({Get{{key}}});
  if (!there.ok()) return there.status();
  if (there->First(0).value.starts_with(label)) return true;
  if (!outcome.ok()) return outcome.status();
  return false;
}

absl::Status Tables::Append(Head previous, Head next, const EncodedCommit& rows) {
  const std::uint64_t epoch = Raw(next.epoch);
  const absl::StatusOr<bool> added =
      Insert(rows.table, epoch, rows.map,
             {{HeadIs(previous)},
              {Put{keys_.HeadKey(), FormatHead(next)},
               Put{keys_.Row(StoreTable::kRecords, epoch), rows.record}}});
  if (!added.ok() || *added) return added.status();
  const absl::StatusOr<Head> head = ReadHead();
  return head.ok() ? DoesNotFollow(next.epoch, head->epoch) : head.status();
}

absl::Status Tables::Add(StoreTable table, std::uint64_t epoch, std::string_view bytes) {
  if (table == StoreTable::kRecords) {
    const std::string key = keys_.Row(table, epoch);
    return Write({{WrittenAt{key, 0}}, {Put{key, std::string(bytes)}}}).status();
  }
  return Insert(table, epoch, bytes, {}).status();
}

absl::Status Tables::ReplaceRecord(std::uint64_t epoch, const std::string& bytes) {
  const std::string key = keys_.Row(StoreTable::kRecords, epoch);
  absl::StatusOr<Outcome> seen = Fetch({Get{{key}}});
  while (seen.ok() && !seen->found[0].empty()) {
    seen = Write({{WrittenAt{key, seen->First(0).written_at}}, {Put{key, bytes}}, {Get{{key}}}});
    if (seen.ok() && (seen->held || seen->First(0).value == bytes)) return absl::OkStatus();
  }
  if (!seen.ok()) return seen.status();
  return absl::NotFoundError(fmt::format("epoch {} is no longer in the history", epoch));
}

absl::Status Tables::Prune(const Survey& survey, std::uint64_t oldest) {
  for (const auto& [table, epoch, written_at] : survey.uploads) {
    // A commit of this term may be at work on the next epoch.
    if (epoch > survey.extent.latest && term_ && written_at > static_cast<Revision>(*term_)) {
      continue;
    }
    const std::string key = keys_.Upload(table, epoch);
    const absl::StatusOr<Outcome> cleared =
        Write({{WrittenAt{key, written_at}},
               {Delete{{key}}, Delete{keys_.Chunks(table, epoch, epoch + 1)}}});
    if (!cleared.ok()) return cleared.status();
  }
  if (oldest == survey.extent.oldest) return absl::OkStatus();
  const std::uint64_t base = survey.BaseOf(oldest);
  return Write({.then = {Delete{keys_.Rows(StoreTable::kRecords, 0, oldest)},
                         Delete{keys_.Rows(StoreTable::kDeltas, 0, base + 1)},
                         Delete{keys_.Chunks(StoreTable::kDeltas, 0, base + 1)},
                         Delete{keys_.Rows(StoreTable::kSnapshots, 0, base)},
                         Delete{keys_.Chunks(StoreTable::kSnapshots, 0, base)}}})
      .status();
}

absl::Status Tables::Clear() {
  const Range all = Under(keys_.Tables());
  while (true) {
    const absl::StatusOr<Survey> survey = Look();
    if (!survey.ok()) return survey.status();
    if (survey->head != Head{}) return HasHistory();
    const absl::StatusOr<Outcome> cleared =
        Write({{HeadIs({}), UnchangedSince{all, survey->revision}}, {Delete{all}}});
    if (!cleared.ok() || cleared->held) return cleared.status();
  }
}

absl::Status Tables::Publish(Head latest) {
  const absl::StatusOr<Outcome> outcome =
      Write({{HeadIs({})}, {Put{keys_.HeadKey(), FormatHead(latest)}}, {Get{{keys_.HeadKey()}}}});
  if (!outcome.ok()) return outcome.status();
  const bool is_ours = outcome->held || outcome->First(0).value == FormatHead(latest);
  return is_ours ? absl::OkStatus() : HasHistory();
}

}  // namespace mapperd::etcd
