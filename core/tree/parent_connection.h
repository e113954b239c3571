// Finds a node a parent, and another when that one fails.
#pragma once

#include <random>

#include "core/tree/timing.h"
#include "core/tree/tree_io.h"

namespace mapperd {

// It asks the candidates in turn, and follows their redirects down the tree.
class ParentConnection {
 public:
  // `hello` gets its weight from Tick.
  ParentConnection(TreeIo& world, Role role, std::vector<std::string> candidates, Join hello);

  std::optional<ConnectionId> parent() const { return place_ ? link_ : std::nullopt; }
  const std::optional<JoinReply>& place() const { return place_; }  // Set while there is a parent.
  bool Owns(ConnectionId link) const { return link == link_; }
  // Why the last attempt failed, as "ADDRESS: REASON". Empty once the node has a parent.
  const std::string& trouble() const { return trouble_; }
  const std::string& failed_address() const { return failed_address_; }  // Of that attempt.

  void Rest();  // Has no parent, and seeks none until Leave.
  // Drops the parent, or the attempt that is under way, and tries the next candidate.
  void Leave(const std::string& why, Instant now);

  void OnHeard(Instant now);  // Any message from the parent.
  void OnPlace(JoinReply place, Instant now);
  void OnRedirect(const std::string& address, Instant now);

  void Tick(std::uint32_t weight, Instant now);
  Instant NextTick() const { return std::min(due_, restless_at_); }

 private:
  void Ask(std::string address, Instant now);
  std::chrono::milliseconds Jittered(std::chrono::milliseconds time);

  TreeIo& io_;
  const Role role_;
  const std::vector<std::string> candidates_;
  Join hello_;
  std::minstd_rand random_;

  std::optional<ConnectionId> link_;
  std::string address_;
  std::optional<JoinReply> place_;
  std::string trouble_;
  std::string failed_address_;
  std::size_t next_candidate_;
  std::size_t failures_ = 0;  // Since there last was a parent.
  std::size_t short_stays_ =
      0;  // In a row. They count as failures, or a node could rejoin without end.
  Instant placed_at_;
  std::uint32_t redirects_ = 0;
  Instant due_;  // To try, to give up an attempt, or to give up on the parent.
  // A candidate that is cut off from the coordinator must not keep its agents from it for good.
  Instant restless_at_ = tree::kNoTime;
  std::chrono::milliseconds patience_;
};

}  // namespace mapperd
