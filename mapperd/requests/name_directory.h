// The coordinator's directory of all port names in the cluster. It is rebuilt from the nodes'
// reports in each term, and is never stored.
#pragma once

#include <chrono>
#include <map>
#include <span>

#include "core/tree/messages.h"
#include "mapperd/requests/published_names.h"

namespace mapperd::requests {

// How long a new coordinator waits for the nodes' reports before it says that a name is free.
inline constexpr std::chrono::seconds kRebuildTime{3};
// How long a node's names outlive the node. It covers a restart of its daemon or a tree repair.
inline constexpr std::chrono::seconds kGracePeriod{5};

using NameSnapshot = std::vector<std::shared_ptr<const PublishedNames>>;

// Answers kNames with the entries that the caller may see. A full directory takes milliseconds.
Reply ListNames(const NameSnapshot& snapshot, const UserRequest& request);
Reply StillRebuilding();

// A state machine for one thread. The time is passed in, and must not decrease.
class NameDirectory {
 public:
  // Until `rebuilt_at`, every answer that depends on a name being absent is kBusy.
  explicit NameDirectory(Instant rebuilt_at = {}) : rebuilt_at_(rebuilt_at) {}

  // Takes the packed PublishedNames of all live nodes.
  void OnReports(std::span<const Bytes> reports, Instant now);

  // Answers kLookUp, kClaim or kRelease. common/requests/names.h describes them.
  Reply Answer(const UserRequest& request, Instant now, Time wall_time);

  // Any thread may read the result. It is null until the directory is rebuilt.
  std::shared_ptr<const NameSnapshot> Snapshot(Instant now);

 private:
  struct Node {
    std::shared_ptr<const PublishedNames> names;
    std::optional<Instant> missing_since;  // Not set if the node was in the last reports.
  };
  // The key of index_: the user, the name, the negated time of the grant, and the registry. A node
  // that was cut off may return with a name that has been granted again meanwhile. The later grant
  // sorts first, and hides the earlier.
  using Key = std::tuple<std::string_view, std::string_view, std::int64_t, RegistryId>;

  // Replaces a node's names, unless this version or a later one is known already.
  void Update(PublishedNames names, Instant now);
  void MarkMissing(Node& node, Instant now);
  void RemoveFromIndex(const PublishedNames& names);
  void Expire(Instant now);
  const NameEntry* Find(std::string_view user, std::string_view name) const;
  Reply Claim(PublishedNames names, NameEntry entry, Instant now, Time wall_time);
  Reply LookUp(const UserRequest& request, Instant now) const;

  Instant rebuilt_at_;
  std::map<RegistryId, Node> nodes_;
  std::map<Key, const NameEntry*> index_;  // Points into nodes_.
  Usage usage_;
  std::shared_ptr<const NameSnapshot> snapshot_;  // A cache, which each change clears.
  Instant next_expiry_ = Instant::max();          // No node's grace period ends sooner.
};

}  // namespace mapperd::requests
