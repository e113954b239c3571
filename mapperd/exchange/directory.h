// The coordinator's directory of port names.
#pragma once

#include <chrono>
#include <map>
#include <span>

#include "mapperd/agreement/messages.h"
#include "mapperd/exchange/holdings.h"

namespace mapperd::exchange {

// How long a new coordinator gives the nodes to report, before it says that a name is free.
inline constexpr std::chrono::seconds kGathering{3};
// How long the names of a node outlast it: enough for its daemon to restart, or the tree to mend.
inline constexpr std::chrono::seconds kGrace{5};

// A state machine for one thread. Time is passed in and must not decrease.
class Directory {
 public:
  // Until `gathered_at`, it is kBusy to whatever depends on a name being absent.
  explicit Directory(Instant gathered_at = {}) : gathered_at_(gathered_at) {}

  // Takes the packed holdings of all nodes that are live.
  void TakeRoll(std::span<const Bytes> live, Instant now);

  // Answers a petition of one of these kinds, or of those in names.h that only read.
  //   kClaim    a node's holdings, and an entry to add as their next version  ->  granted_at_ms
  //   kRelease  a node's holdings, so that a withdrawal need not wait for its roll
  Reply Answer(const Petition& petition, Instant now, Time wall_time);

 private:
  struct Holder {
    Holdings holdings;
    std::optional<Instant> missed_since;  // Unless it was in the last roll.
  };
  struct Listed {
    const Entry* entry;
    const Holdings* holdings;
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
  Reply List(const Petition& petition) const;

  Instant gathered_at_;
  std::map<HolderId, Holder> holders_;
  std::map<Key, Listed> index_;  // Points into holders_.
  Usage usage_;
  Instant expire_at_ = Instant::max();  // No holder's grace ends sooner.
};

}  // namespace mapperd::exchange
