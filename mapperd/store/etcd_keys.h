// Where one cluster keeps what in etcd. docs/etcd.md describes each key.
#pragma once

#include <string>
#include <string_view>

#include "mapperd/store/etcd_client.h"
#include "mapperd/store/history.h"

namespace mapperd::etcd {

inline constexpr std::string_view kFormat = "1";

class Keys {
 public:
  // A cluster's name has no slash, so its keys never lie under another's.
  explicit Keys(const std::string& cluster) : root_("/mapperd/" + cluster + "/") {}

  const std::string& root() const { return root_; }
  std::string Format() const { return root_ + "format"; }
  std::string Leader() const { return root_ + "leader"; }
  std::string Claims() const { return root_ + "claims/"; }
  std::string Claim(LeaseId lease) const;
  std::string HeadKey() const { return root_ + "head"; }

  std::string Tables() const { return root_ + "tables/"; }  // Holds all of the following.
  std::string Row(StoreTable table, std::uint64_t epoch) const;
  Range Rows(StoreTable table, std::uint64_t from = 0, std::uint64_t before = UINT64_MAX) const;
  std::string Upload(StoreTable table, std::uint64_t epoch) const;
  Range Uploads(StoreTable table) const;
  std::string Chunk(StoreTable table, std::uint64_t epoch, std::size_t index) const;
  Range Chunks(StoreTable table, std::uint64_t from, std::uint64_t before) const;

  // Of a row or an upload. Zero for any other key.
  static std::uint64_t EpochOf(const std::string& key);

  // FailedPrecondition unless `found`, the entry at Format(), is absent or ours.
  absl::Status CheckFormat(const Entry& found) const;

 private:
  std::string Of(std::string_view kind, StoreTable table, std::uint64_t epoch) const;

  std::string root_;
};

}  // namespace mapperd::etcd
