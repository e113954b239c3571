// The messages of the agent tree, as plain types, and the protocol's limits and timeouts.
// proto/tree.proto defines the wire format.
//
// The daemons of a cluster form a tree, with the coordinator at its root. Proposals and commit
// notices flow down the tree, and subtree reports flow up. A map travels as a map file set, which
// is identified by its digest.
#pragma once

#include <chrono>
#include <cstring>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/fabric/cluster_ids.h"
#include "core/fabric/map.h"
#include "core/fabric/problem.h"

namespace mapperd {

using Instant = std::chrono::steady_clock::time_point;
using Bytes = std::shared_ptr<const std::string>;
inline Bytes Share(std::string bytes) {
  return std::make_shared<const std::string>(std::move(bytes));
}

// The first 8 bytes of a digest, which are enough to tell apart the file sets in use at one time.
// Zero means no file set.
enum class ShortDigest : std::uint64_t {};
inline ShortDigest ShortDigestOf(const Digest& digest) {
  ShortDigest short_digest{};
  std::memcpy(&short_digest, digest.data(), sizeof(short_digest));
  return short_digest;
}

// The versions of this protocol that a node speaks. Two nodes can talk if their ranges overlap.
struct Protocols {
  std::uint32_t newest = 1;
  std::uint32_t oldest = 1;

  bool Overlap(Protocols other) const { return newest >= other.oldest && other.newest >= oldest; }
};

// A payload that a candidate has signed. Nodes forward it byte for byte, so fields that a
// forwarding node does not know reach the nodes below.
struct SignedMessage {
  Bytes signer;  // The candidate's certificate.
  std::string body;
  std::string signature;
};

// Names the file set that the coordinator wants to commit as `epoch`.
struct Proposal {
  Epoch epoch{};
  Digest digest{};
  SignedMessage signed_message;
};

// Says that a file set is committed, and that the coordinator has tried to install its routes.
struct CommitNotice {
  EpochRecord record;  // Has the map's epoch and time, but no steps and no names of nodes.
  Digest digest{};
  Time confirmed_at{};
  bool installed = false;
  std::vector<Problem> problems;  // The coordinator's most severe problems, most severe first.
  std::string coordinator;        // From the signer's certificate.
  std::string cluster;            // From the signer's certificate.
  SignedMessage signed_message;

  // True if `other` is a different map with the same epoch. That can happen only after the store
  // was lost or restored from a backup.
  bool ConflictsWith(const CommitNotice& other) const {
    return record.epoch == other.record.epoch && record.at != other.record.at;
  }
};

// Builds the file set `digest` from the file set `base`. A full patch has no base.
struct Patch {
  ShortDigest base{};
  Digest digest{};
  Bytes patch;
};

// A node's reason not to accept a proposal.
struct Objection {
  // The node's own port, whose state or LID differs from the proposed map. Zero if the node could
  // not stage the proposal at all.
  Guid port{};
  std::string reason;

  friend bool operator==(const Objection&, const Objection&) = default;
};

// One node, as the nodes above it know it.
struct Member {
  MemberId id{};
  Epoch active{};
  ShortDigest answered{};  // The last proposal that the node acknowledged or objected to.
  std::shared_ptr<const Objection> objection;
  std::chrono::milliseconds silent_for{};
  // The node's encoded NodeReport, which only the coordinator decodes. A subtree report leaves it
  // null if the parent already has it.
  Bytes node_report;
};

// Messages that go up the tree.

// Asks to become a child. The answer is a JoinReply, a Redirect or a Refusal.
struct Join {
  Protocols protocols;
  MemberId id{};
  std::uint16_t port = 0;    // The TCP port on which the sender accepts children.
  std::uint32_t weight = 1;  // The size of the sender's subtree, itself included.
};

// Lists the sender and every node below it, so one message carries all their acknowledgements.
struct SubtreeReport {
  // How many JoinReply, ProposeMessage and Activate messages the sender has received.
  std::uint64_t answers = 0;
  bool is_complete = false;  // Every node below the sender has answered those messages too.
  std::vector<Member> members;
  // The addresses of the sender's children. They get ParentFailed if the sender stops answering.
  std::vector<std::string> children;
};

// Asks the parent for a file set. The answer is Patches.
struct FetchRequest {
  ShortDigest file_set{};
  std::vector<ShortDigest> held;  // The file sets that can serve as a base.
};

// Tells a node that its parent has stopped answering. The node's grandparent, or a new coordinator,
// dials the node to send this one message.
struct ParentFailed {
  MemberId silent_parent{};
};

// Messages that go down the tree.

// Admits a child. It is sent again when it changes, and as the heartbeat of an idle connection.
struct JoinReply {
  Protocols protocols;
  MemberId parent{};
  std::uint32_t depth = 0;       // The parent's depth. Every candidate has depth 0.
  bool has_coordinator = false;  // The root of the parent's tree is the coordinator.
  // Only for a candidate: the addresses of the agents that are children of the coordinator. If this
  // candidate takes over, it sends them ParentFailed.
  std::vector<std::string> siblings;

  friend bool operator==(const JoinReply& a, const JoinReply& b) {
    return a.depth == b.depth && a.has_coordinator == b.has_coordinator && a.siblings == b.siblings;
  }
};

// The sender has no room for another child. The receiver should ask the node at `address`.
struct Redirect {
  std::string address;
};

struct Refusal {
  std::string reason;
};

// Asks a child to stage the proposed file set, and to acknowledge it or object.
struct ProposeMessage {
  std::shared_ptr<const Proposal> proposal;
  ShortDigest base{};
  Bytes patch;  // If null, the child must fetch the file set.
};

// Asks a child to make a committed file set the active one.
struct Activate {
  std::shared_ptr<const CommitNotice> notice;
};

// Answers a FetchRequest with patches in the order in which they apply. Empty if the parent no
// longer has the file set.
struct Patches {
  std::vector<Patch> patches;
};

using Message = std::variant<Join, SubtreeReport, FetchRequest, ParentFailed, JoinReply, Redirect,
                             Refusal, ProposeMessage, Activate, Patches>;

// The limits and timeouts of the agent tree.
namespace tree {

inline constexpr Instant kNoTime = Instant::max();  // A timer that is not set.

inline constexpr std::size_t kFanOut = 8;  // The most agents that are children of one node.
// The largest subnet needs six levels. A node that finds itself deeper than this limit joins again.
// That also breaks a cycle of parents, in which the depths grow without end.
inline constexpr std::uint32_t kMaxDepth = 8;

// These limit what one child can make its parent store or forward. The parent ignores the rest of
// the child's subtree report.
inline constexpr std::size_t kMaxMembers = 1 << 15;
inline constexpr std::size_t kMaxKeptNodeReportBytes = 32 << 20;
inline constexpr std::size_t kMaxObjectionReasons = 64;

// Every wake-up of a daemon disturbs the jobs on its node, so an idle tree sends few heartbeats. A
// parent detects a dead child only when the child fails to answer a message.
inline constexpr std::chrono::seconds kHeartbeatInterval{15};
inline constexpr std::chrono::seconds kChildTimeout{2};    // For a child to answer a message.
inline constexpr std::chrono::seconds kParentTimeout{35};  // Two missed heartbeats, with a margin.
// For a whole file set to arrive and be staged.
inline constexpr std::chrono::seconds kFetchTimeout{10};

}  // namespace tree
}  // namespace mapperd
