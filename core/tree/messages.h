// What nodes say to each other, in plain types. proto/tree.proto has the same for the wire.
#pragma once

#include <chrono>
#include <cstring>
#include <memory>
#include <optional>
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

// The start of a digest: enough to tell apart the editions that are about. Zero is none.
enum class ShortDigest : std::uint64_t {};
inline ShortDigest TagOf(const Digest& digest) {
  ShortDigest tag{};
  std::memcpy(&tag, digest.data(), sizeof(tag));
  return tag;
}

// Two nodes can talk if each one's protocol is among those that the other speaks.
struct Protocols {
  std::uint32_t newest = 1;
  std::uint32_t oldest = 1;

  bool Overlap(Protocols other) const { return newest >= other.oldest && other.newest >= oldest; }
};

// A candidate's word. It is passed on as it came, so fields that a relay does not know survive.
struct SignedMessage {
  Bytes signer;
  std::string body;
  std::string signature;
};

struct Proposal {
  Epoch epoch{};
  Digest digest{};
  SignedMessage seal;
};

// Says that an edition is committed, and that the switches have had their turn.
struct CommitNotice {
  EpochRecord record;  // Its epoch and time are the map's. It has no steps and no names.
  Digest digest{};
  Time confirmed_at{};
  bool installed = false;
  std::vector<Problem> problems;  // The coordinator's.
  std::string coordinator;        // The signer, like the next.
  std::string cluster;
  SignedMessage seal;

  // Another map of the same epoch, which only a store that was lost or restored can make.
  bool Rivals(const CommitNotice& other) const {
    return record.epoch == other.record.epoch && record.at != other.record.at;
  }
};

// Makes the edition `digest` from `base`, or from nothing.
struct Patch {
  ShortDigest base{};
  Digest digest{};
  Bytes patch;
};

struct Objection {
  Guid port{};  // The node sees it otherwise. Zero if it could not stage the proposal at all.
  std::string reason;

  friend bool operator==(const Objection&, const Objection&) = default;
};

// One node, as those above it know it.
struct Member {
  MemberId id{};
  Epoch active{};
  ShortDigest answered{};  // The last proposal that it has acknowledged, or objected to.
  std::shared_ptr<const Objection> objection;
  std::chrono::milliseconds silent_for{};
  // What it says of itself, which relays do not read. In a roll, only if the parent lacks it.
  Bytes intro;
};

// Up the tree.

struct Join {
  Protocols protocols;
  MemberId id{};
  std::uint16_t port = 0;    // Where it listens for children.
  std::uint32_t weight = 1;  // The nodes that it brings, itself included.
};

// Everyone at and below the sender. One roll merges all their acknowledgements.
struct SubtreeReport {
  std::uint64_t answers =
      0;  // How many JoinReply, ProposeMessage and Activate messages the sender has had.
  bool is_whole = false;  // Everyone below has answered those too.
  std::vector<Member> members;
  std::vector<std::string> children;  // Their addresses, in case the sender falls silent.
};

struct FetchRequest {
  ShortDigest edition{};
  std::vector<ShortDigest> held;
};

// From a node's grandparent, on a link of its own.
struct ParentFailed {
  MemberId silent_parent{};
};

// Down the tree.

// Admits a child, and comes again when it changes or nothing else has been said for a while.
struct JoinReply {
  Protocols protocols;
  MemberId parent{};
  std::uint32_t depth = 0;  // The parent's.
  bool is_led = false;      // The coordinator is at the top.
  // For a candidate, the coordinator's other children: its heir must tell them if it falls silent.
  std::vector<std::string> siblings;

  friend bool operator==(const JoinReply& a, const JoinReply& b) {
    return a.depth == b.depth && a.is_led == b.is_led && a.siblings == b.siblings;
  }
};

struct Redirect {
  std::string address;
};

struct Refusal {
  std::string reason;
};

struct ProposeMessage {
  std::shared_ptr<const Proposal> proposal;
  ShortDigest base{};
  Bytes patch;  // Null if the child has to ask.
};

struct Activate {
  std::shared_ptr<const CommitNotice> verdict;
};

// Answers a FetchRequest, in the order in which they apply. Empty if the parent has moved on.
struct Patches {
  std::vector<Patch> parcels;
};

using Message = std::variant<Join, SubtreeReport, FetchRequest, ParentFailed, JoinReply, Redirect,
                             Refusal, ProposeMessage, Activate, Patches>;

}  // namespace mapperd
