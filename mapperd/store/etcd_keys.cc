#include "mapperd/store/etcd_keys.h"

#include "absl/strings/numbers.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd::etcd {

std::string Keys::Claim(LeaseId lease) const { return fmt::format("{}{:x}", Claims(), Raw(lease)); }

// The epoch is padded, so that keys sort as their epochs do.
std::string Keys::EpochKey(std::string_view kind, StoreTable table, std::uint64_t epoch) const {
  return fmt::format("{}{}/{}/{:020}", Tables(), NameOf(table), kind, epoch);
}

std::string Keys::Row(StoreTable table, std::uint64_t epoch) const {
  return EpochKey("rows", table, epoch);
}

Range Keys::Rows(StoreTable table, std::uint64_t from, std::uint64_t before) const {
  return {Row(table, from), Row(table, before)};
}

std::string Keys::Upload(StoreTable table, std::uint64_t epoch) const {
  return EpochKey("uploads", table, epoch);
}

Range Keys::Uploads(StoreTable table) const {
  return {Upload(table, 0), Upload(table, UINT64_MAX)};
}

std::string Keys::Chunk(StoreTable table, std::uint64_t epoch, std::size_t index) const {
  return fmt::format("{}/{:04}", EpochKey("chunks", table, epoch), index);
}

Range Keys::Chunks(StoreTable table, std::uint64_t from, std::uint64_t before) const {
  return {EpochKey("chunks", table, from), EpochKey("chunks", table, before)};
}

std::string Keys::Jump(std::uint64_t epoch) const {
  return fmt::format("{}/{:020}/{:020}", Row(StoreTable::kRecords, 0), UINT64_MAX - epoch, epoch);
}

Range Keys::JumpsUpTo(std::uint64_t epoch) const {
  return {Jump(epoch), Row(StoreTable::kRecords, 1)};
}

std::uint64_t Keys::EpochOf(const std::string& key) {
  std::uint64_t epoch = 0;
  return absl::SimpleAtoi(key.substr(key.rfind('/') + 1), &epoch) ? epoch : 0;
}

absl::Status Keys::CheckFormat(const KeyValue& format) const {
  if (format.mod_revision == 0 || format.value == kFormatVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(
      fmt::format("etcd's keys under {} have format version {}, and this release reads up to {}: "
                  "run the newer mapperd that wrote them",
                  Printable(root_), Printable(format.value.substr(0, 20)), kFormatVersion));
}

}  // namespace mapperd::etcd
