// The names of one cluster's keys in etcd. docs/etcd.md describes each key.
#pragma once

#include <string>
#include <string_view>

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
  std::string Claim(LeaseId lease) const;
  std::string HeadKey() const { return root_ + "head"; }

  // The prefix of all the keys below. Each range covers the epochs in [from, before).
  std::string Tables() const { return root_ + "tables/"; }
  std::string Row(StoreTable table, std::uint64_t epoch) const;
  Range Rows(StoreTable table, std::uint64_t from = 1, std::uint64_t before = UINT64_MAX) const;
  std::string Upload(StoreTable table, std::uint64_t epoch) const;
  Range Uploads(StoreTable table) const;
  std::string Chunk(StoreTable table, std::uint64_t epoch, std::size_t index) const;
  Range Chunks(StoreTable table, std::uint64_t from, std::uint64_t before) const;

  // Marks a jump to `epoch`. The key's value is the epoch before the gap.
  //
  // The key's name keeps the store readable by older releases, which would mistake a gap for
  // damage. Such a release takes its oldest epoch from the number that ends the first key of the
  // records table. Jump keys sort first in that table, with the newest jump first. An older release
  // therefore sees only the epochs since the last gap.
  std::string Jump(std::uint64_t epoch) const;
  Range JumpsUpTo(std::uint64_t epoch) const;  // Includes a jump to `epoch`.

  // Returns the epoch in the key of a row, an upload or a jump.
  static std::uint64_t EpochOf(const std::string& key);

  // `format` is what etcd holds at Format(). FailedPrecondition if that is another version.
  absl::Status CheckFormat(const KeyValue& format) const;

 private:
  std::string EpochKey(std::string_view kind, StoreTable table, std::uint64_t epoch) const;

  std::string root_;
};

}  // namespace mapperd::etcd
