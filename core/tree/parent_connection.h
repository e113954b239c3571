// A node's connection to its parent in the agent tree. It finds a parent, and finds another when
// the parent fails.
#pragma once

#include <random>

#include "core/tree/tree_io.h"

namespace mapperd {

// Sends a Join to each candidate in turn, and follows redirects down the tree.
class ParentConnection {
 public:
  // Tick() fills in the weight of `join`.
  ParentConnection(TreeIo& io, Role role, std::vector<std::string> candidates, Join join);

  std::optional<ConnectionId> parent() const { return join_reply_ ? connection_ : std::nullopt; }
  // Set while there is a parent.
  const std::optional<JoinReply>& join_reply() const { return join_reply_; }
  bool Owns(ConnectionId connection) const { return connection == connection_; }
  // Why the last attempt failed, as "ADDRESS: REASON". Empty once the node has a parent.
  const std::string& last_error() const { return last_error_; }
  const std::string& failed_address() const { return failed_address_; }  // Of that attempt.

  void Stop();  // Drops the parent, and looks for no other until Leave() is called.
  // Drops the parent, or the attempt that is under way, and tries the next candidate.
  void Leave(const std::string& why, Instant now);

  void OnMessage(Instant now);  // Any message from the parent restarts its timeout.
  void OnJoinReply(JoinReply join_reply, Instant now);
  void OnRedirect(const std::string& address, Instant now);

  void Tick(std::uint32_t weight, Instant now);
  Instant NextTick() const { return std::min(due_, give_up_at_); }

 private:
  void SendJoin(std::string address, Instant now);
  std::chrono::milliseconds Jittered(std::chrono::milliseconds time);

  TreeIo& io_;
  const Role role_;
  const std::vector<std::string> candidates_;
  Join join_;
  std::minstd_rand random_;

  std::optional<ConnectionId> connection_;
  std::string address_;
  std::optional<JoinReply> join_reply_;
  std::string last_error_;
  std::string failed_address_;
  std::size_t next_candidate_;
  std::size_t failures_ = 0;  // Failed attempts since this node last had a parent.
  // How many parents in a row were lost soon after joining. They count as failures, or else a node
  // could rejoin in a tight loop.
  std::size_t short_stays_ = 0;
  Instant joined_at_;
  std::uint32_t redirects_ = 0;
  Instant due_;  // When to start an attempt, or when the attempt or the parent times out.
  // When to leave a candidate that knows of no coordinator. That candidate may be cut off from a
  // coordinator that this node can reach.
  Instant give_up_at_ = tree::kNoTime;
  std::chrono::milliseconds coordinator_timeout_;  // Doubles each time it expires.
};

}  // namespace mapperd
