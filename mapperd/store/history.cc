#include "mapperd/store/history.h"

#include <limits>

#include "common/codec/codec.h"
#include "fmt/core.h"

namespace mapperd {

std::string_view NameOf(StoreTable table) {
  constexpr std::array kNames = {"records", "deltas", "snapshots"};
  return kNames[static_cast<std::size_t>(table)];
}

std::uint64_t StoreExtent::OldestKept(const StoreOptions& options) const {
  return latest - oldest >= options.history ? latest - options.history + 1 : oldest;
}

absl::Status StoreExtent::CheckKept(Epoch epoch, const StoreOptions& options) const {
  if (latest == 0) return absl::NotFoundError("no map has been committed yet");
  if (Raw(epoch) >= OldestKept(options) && Raw(epoch) <= latest) return absl::OkStatus();
  return absl::NotFoundError(
      fmt::format("epoch {} is not in the history: the oldest is {} and the latest is {}",
                  Raw(epoch), OldestKept(options), latest));
}

absl::StatusOr<EncodedCommit> EncodeCommit(const Map& previous, const Map& next,
                                           const EpochRecord& record) {
  constexpr Epoch kLastEpoch{std::numeric_limits<std::int64_t>::max()};
  const bool first = previous.epoch == Epoch{};
  const std::uint64_t epoch = Raw(next.epoch);
  if (record.epoch != next.epoch || epoch == 0 || next.epoch >= kLastEpoch ||
      (!first && epoch != Raw(previous.epoch) + 1)) {
    return absl::InvalidArgumentError(
        fmt::format("a map of epoch {} with a record of epoch {} cannot follow epoch {}", epoch,
                    Raw(record.epoch), Raw(previous.epoch)));
  }
  absl::StatusOr<std::string> bytes =
      first ? CheckAndEncodeMap(next) : CheckAndEncodeDelta(previous, next);
  if (!bytes.ok()) {
    return absl::InvalidArgumentError(
        fmt::format("cannot commit epoch {}: {}", epoch, std::string(bytes.status().message())));
  }
  return EncodedCommit{first ? StoreTable::kSnapshots : StoreTable::kDeltas, *std::move(bytes),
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

absl::StatusOr<std::vector<EpochRecord>> DecodeRecords(std::span<const std::string> rows) {
  std::vector<EpochRecord> records;
  for (const std::string& row : rows) {
    absl::StatusOr<EpochRecord> record = DecodeRecord(row);
    if (!record.ok()) return absl::DataLossError("a record of its history cannot be read");
    records.push_back(*std::move(record));
  }
  return records;
}

}  // namespace mapperd
