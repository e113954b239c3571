// The names of one cluster's keys in etcd. docs/etcd.md describes each key.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "core/util/printable.h"
#include "fmt/core.h"
#include "mapperd/store/etcd_client.h"
#include "mapperd/store/history.h"

namespace mapperd::etcd {

inline constexpr std::string_view kFormatVersion = "1";

class Keys {
 public:
  // A cluster's name has no slash, so its keys never lie under another cluster's prefix.
  explicit Keys(const std::string& cluster) : root_("/mapperd/" + cluster + "/") {}

  const std::string& root() const { return root_; }
  std::string Format() const { return root_ + "format"; }
  std::string Leader() const { return root_ + "leader"; }
  std::string Claims() const { return root_ + "claims/"; }
  std::string Claim(LeaseId lease) const { return fmt::format("{}{:x}", Claims(), Raw(lease)); }
  std::string HeadKey() const { return root_ + "head"; }

  // The prefix of all the keys below. Each range covers the epochs in [from, before).
  std::string Tables() const { return root_ + "tables/"; }
  std::string Row(StoreTable table, std::uint64_t epoch) const {
    return EpochKey("rows", table, epoch);
  }
  Range Rows(StoreTable table, std::uint64_t from = 1, std::uint64_t before = UINT64_MAX) const {
    return {Row(table, from), Row(table, before)};
  }
  std::string Upload(StoreTable table, std::uint64_t epoch) const {
    return EpochKey("uploads", table, epoch);
  }
  Range Uploads(StoreTable table) const { return {Upload(table, 0), Upload(table, UINT64_MAX)}; }
  std::string Chunk(StoreTable table, std::uint64_t epoch, std::size_t index) const {
    return fmt::format("{}/{:04}", EpochKey("chunks", table, epoch), index);
  }
  Range Chunks(StoreTable table, std::uint64_t from, std::uint64_t before) const {
    return {EpochKey("chunks", table, from), EpochKey("chunks", table, before)};
  }

  // Marks a jump to `epoch`. The key's value is the epoch before the gap.
  //
  // The key's name keeps the store readable by older releases, which would mistake a gap for
  // damage. Such a release takes its oldest epoch from the number that ends the first key of the
  // records table. Jump keys sort first in that table, with the newest jump first. An older release
  // therefore sees only the epochs since the last gap.
  std::string Jump(std::uint64_t epoch) const {
    return fmt::format("{}/{:020}/{:020}", Row(StoreTable::kRecords, 0), UINT64_MAX - epoch, epoch);
  }
  // Includes a jump to `epoch`.
  Range JumpsUpTo(std::uint64_t epoch) const { return {Jump(epoch), Row(StoreTable::kRecords, 1)}; }

  // Returns the epoch in the key of a row, an upload or a jump.
  static std::uint64_t EpochOf(const std::string& key) {
    std::uint64_t epoch = 0;
    return absl::SimpleAtoi(key.substr(key.rfind('/') + 1), &epoch) ? epoch : 0;
  }

  // `format` is what etcd holds at Format(). FailedPrecondition if that is another version.
  absl::Status CheckFormat(const KeyValue& format) const {
    if (format.mod_revision == 0 || format.value == kFormatVersion) return absl::OkStatus();
    return absl::FailedPreconditionError(
        fmt::format("etcd's keys under {} have format version {}, and this release reads up to {}: "
                    "run the newer mapperd that wrote them",
                    Printable(root_), Printable(format.value.substr(0, 20)), kFormatVersion));
  }

 private:
  // The epoch is padded, so that keys sort as their epochs do.
  std::string EpochKey(std::string_view kind, StoreTable table, std::uint64_t epoch) const {
    return fmt::format("{}{}/{}/{:020}", Tables(), NameOf(table), kind, epoch);
  }

  std::string root_;
};

}  // namespace mapperd::etcd
