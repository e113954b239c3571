// The port names of one node's processes. The node is their only keeper: the coordinator's
// directory is the sum of what the live nodes report.
#pragma once

#include <vector>

#include "common/requests/names.h"

namespace mapperd::requests {

enum class HolderId : std::uint64_t {};  // Random. Unlike a MemberId, it survives a restart.

struct Holdings {
  HolderId holder{};
  std::uint64_t version = 0;  // Of two reports of one holder, the higher counts.
  std::string host;
  std::vector<Entry> entries;

  friend bool operator==(const Holdings&, const Holdings&) = default;
};

// An amount of entries, and of the bytes of their users' names, names and ports.
struct Usage {
  std::size_t entries = 0;
  std::size_t bytes = 0;

  void Add(const Entry& entry) {
    ++entries;
    bytes += entry.user.size() + entry.name.size() + entry.port.size();
  }
  bool IsWithin(Usage limit) const { return entries <= limit.entries && bytes <= limit.bytes; }
};

// A node's must fit in its intro, and the cluster's well within what a relay keeps of intros.
inline constexpr Usage kForUserOnNode{32, 8 << 10};
inline constexpr Usage kForNode{256, 48 << 10};
inline constexpr Usage kForUser{2048, 512 << 10};
inline constexpr Usage kForCluster{32768, 8 << 20};

// kOk if `usage` is within `limit`, and else kLimit with a sentence about `whom`.
Reply CheckLimit(Usage usage, Usage limit, std::string_view whom);
Reply Taken(const Entry& entry);
// kOk, or why the node cannot hold `entry` too.
Reply CheckRoom(const Holdings& holdings, const Entry& entry);

std::string Pack(const Holdings& holdings);
// Accepts any bytes, and no more entries than a node may have.
std::optional<Holdings> UnpackHoldings(std::string_view bytes);
std::pair<HolderId, std::uint64_t> PeekAtVersion(std::string_view bytes);

}  // namespace mapperd::requests
