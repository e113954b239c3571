#include "mapperd/store/history.h"

#include <algorithm>
#include <limits>

#include "common/codec/codec.h"
#include "fmt/core.h"

namespace mapperd {

std::string_view NameOf(StoreTable table) {
  constexpr std::array kNames = {"records", "deltas", "snapshots"};
  return kNames[static_cast<std::size_t>(table)];
}

void EpochSet::Append(std::uint64_t first, std::uint64_t last) {
  if (empty() || first != latest() + 1) runs_.push_back({.first = first});
  runs_.back().last = last;
}

bool EpochSet::Contains(std::uint64_t epoch) const {
  const auto run = std::ranges::lower_bound(runs_, epoch, {}, &Run::last);
  return run != runs_.end() && run->first <= epoch;
}

EpochSet EpochSet::Newest(std::uint64_t count) const {
  EpochSet newest;
  for (auto run = runs_.rbegin(); run != runs_.rend() && count > 0; ++run) {
    const std::uint64_t taken = std::min(count, run->last - run->first + 1);
    newest.runs_.push_back({run->last - taken + 1, run->last});
    count -= taken;
  }
  std::ranges::reverse(newest.runs_);
  return newest;
}

absl::Status StoreExtent::CheckKept(Epoch epoch, const StoreOptions& options) const {
  const EpochSet kept = Kept(options);
  if (kept.empty()) return absl::NotFoundError("no map has been committed yet");
  if (kept.Contains(Raw(epoch))) return absl::OkStatus();
  const auto after = std::ranges::lower_bound(kept.runs(), Raw(epoch), {}, &EpochSet::Run::last);
  const std::string reason =
      after == kept.runs().begin() || after == kept.runs().end()
          ? fmt::format("the oldest is {} and the latest is {}", kept.oldest(), kept.latest())
          : fmt::format("the store jumped from epoch {} to {}, as it does after a restore",
                        std::prev(after)->last, after->first);
  return absl::NotFoundError(fmt::format("epoch {} is not in the history: {}", Raw(epoch), reason));
}

absl::StatusOr<EncodedCommit> EncodeCommit(const Map& previous, const Map& next,
                                           const EpochRecord& record) {
  constexpr Epoch kEpochLimit{std::numeric_limits<std::int64_t>::max()};  // SQLite's largest key.
  const std::uint64_t epoch = Raw(next.epoch);
  if (record.epoch != next.epoch || next.epoch <= previous.epoch || next.epoch >= kEpochLimit) {
    return absl::InvalidArgumentError(
        fmt::format("a map of epoch {} with a record of epoch {} cannot follow epoch {}", epoch,
                    Raw(record.epoch), Raw(previous.epoch)));
  }
  const bool is_delta = previous.epoch != Epoch{} && epoch == Raw(previous.epoch) + 1;
  absl::StatusOr<std::string> bytes =
      is_delta ? CheckAndEncodeDelta(previous, next) : CheckAndEncodeMap(next);
  if (!bytes.ok()) {
    return absl::InvalidArgumentError(
        fmt::format("cannot commit epoch {}: {}", epoch, std::string(bytes.status().message())));
  }
  return EncodedCommit{is_delta ? StoreTable::kDeltas : StoreTable::kSnapshots, *std::move(bytes),
                       EncodeRecord(record)};
}

absl::Status DoesNotFollow(Epoch next, Epoch latest) {
  return absl::AbortedError(
      fmt::format("cannot commit epoch {}: it does not follow the store's latest map, epoch {}",
                  Raw(next), Raw(latest)));
}

absl::StatusOr<Map> Replay(std::span<const std::string> rows, Epoch epoch) {
  absl::StatusOr<Map> map = DecodeMap(rows.empty() ? std::string_view() : rows.front());
  for (std::size_t i = 1; map.ok() && i < rows.size(); ++i) map = ApplyDelta(*map, rows[i]);
  if (map.ok() && map->epoch == epoch) return map;
  return absl::DataLossError(
      fmt::format("epoch {} cannot be rebuilt: {}", Raw(epoch),
                  map.ok() ? "it is missing" : std::string(map.status().message())));
}

absl::StatusOr<std::vector<EpochRecord>> DecodeHistory(std::span<const std::string> rows) {
  std::vector<EpochRecord> records;
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
    absl::StatusOr<EpochRecord> record = DecodeRecord(*row);
    if (!record.ok()) return absl::DataLossError("a record of its history cannot be read");
    records.push_back(*std::move(record));
  }
  return records;
}

}  // namespace mapperd
