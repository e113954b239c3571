// The port names that one node's processes have published, and the quotas on them. Only that node
// stores them. The coordinator's NameDirectory is the union of what the live nodes report.
#pragma once

#include <vector>

#include "common/requests/names.h"

namespace mapperd::requests {

// Identifies a node's LocalNameRegistry. It is random, and unlike a MemberId it survives a restart.
enum class RegistryId : std::uint64_t {};

struct PublishedNames {
  RegistryId registry{};
  std::uint64_t version = 0;  // Of two reports from one registry, the higher version counts.
  std::string host;
  std::vector<NameEntry> entries;

  friend bool operator==(const PublishedNames&, const PublishedNames&) = default;
};

// A number of entries, and the total size of their user names, names and ports.
struct Usage {
  std::size_t entries = 0;
  std::size_t bytes = 0;

  void Add(const NameEntry& entry) {
    ++entries;
    bytes += entry.user.size() + entry.name.size() + entry.port.size();
  }
};

// A node's names must fit in its NodeReport. The whole cluster's names must stay well within the
// total size of the NodeReports that a tree node keeps.
inline constexpr Usage kUserOnNodeQuota{32, 8 << 10};
inline constexpr Usage kNodeQuota{256, 48 << 10};
inline constexpr Usage kUserQuota{2048, 512 << 10};
inline constexpr Usage kClusterQuota{32768, 8 << 20};

// Returns kOk if `usage` is within `quota`, and else kLimit with a sentence that starts with `who`.
Reply CheckQuota(Usage usage, Usage quota, std::string_view who);
// Returns kOk if the node may publish `entry` besides `names`, and else kTaken or kLimit.
Reply CheckNodeCanAdd(const PublishedNames& names, const NameEntry& entry);
Reply NameTaken(const NameEntry& entry);

std::string Pack(const PublishedNames& names);
// Accepts any bytes. Returns nothing if they are malformed, or have more entries than a node may.
std::optional<PublishedNames> UnpackPublishedNames(std::string_view bytes);
// Reads only the start of packed names.
std::pair<RegistryId, std::uint64_t> PeekAtVersion(std::string_view bytes);

}  // namespace mapperd::requests
