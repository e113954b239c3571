// The coordinator's directory of port names.
#pragma once

#include <chrono>
#include <map>
#include <span>

#include "core/tree/messages.h"
#include "mapperd/requests/holdings.h"

namespace mapperd::requests {

// How long a new coordinator gives the nodes to report, before it says that a name is free.
inline constexpr std::chrono::seconds kGathering{3};
// How long the names of a node outlast it: enough for its daemon to restart, or the tree to mend.
inline constexpr std::chrono::seconds kGrace{5};

using AllHoldings = std::vector<std::shared_ptr<const Holdings>>;

// Answers kNames. Takes some milliseconds for a full directory.
Reply ListNames(const AllHoldings& all, const Petition& petition);
Reply Gathering();

// A state machine for one thread. Time is passed in and must not decrease.
class Directory {
 public:
  // Until `gathered_at`, it is kBusy to whatever depends on a name being absent.
  explicit Directory(Instant gathered_at = {}) : gathered_at_(gathered_at) {}

  // Takes the packed holdings of all nodes that are live.
  void TakeRoll(std::span<const Bytes> live, Instant now);

  // Answers a petition of kLookUp, or of one of these kinds.
  //   kClaim    a node's holdings, and an entry to add as their next version  ->  granted_at_ms
  //   kRelease  a node's holdings, so that a withdrawal need not wait for its roll
  Reply Answer(const Petition& petition, Instant now, Time wall_time);

  // For any thread to read. Null while it gathers.
  std::shared_ptr<const AllHoldings> Snapshot(Instant now);

 private:
  struct Holder {
    std::shared_ptr<const Holdings> holdings;

    std::optional<Instant> missed_since;  // Unless it was in the last roll.
  };
  // A node that was cut off may come back with a name that has been granted again. The later grant
  // sorts first, and hides the other.
  using Key = std::tuple<std::string_view, std::string_view, std::int64_t, HolderId>;

  void Take(Holdings holdings, Instant now);
  void Unlist(const Holdings& holdings);
  void Expire(Instant now);
  const Entry* Find(std::string_view user, std::string_view name) const;
  Reply Claim(Holdings holdings, Entry entry, Instant now, Time wall_time);
  Reply LookUp(const Petition& petition, Instant now) const;

  Instant gathered_at_;
  std::map<HolderId, Holder> holders_;
  std::map<Key, const Entry*> index_;  // Points into holders_.
  Usage usage_;
  std::shared_ptr<const AllHoldings> snapshot_;  // Null after a change.

  Instant expire_at_ = Instant::max();  // No holder's grace ends sooner.
};

}  // namespace mapperd::requests
