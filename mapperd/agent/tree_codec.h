// The tree's messages as bytes. Whatever comes in is checked here, signatures included.
#pragma once

#include "common/trust/credential.h"
#include "core/fabric/host_report.h"
#include "core/tree/messages.h"

namespace mapperd {

struct ForwardedRequest {
  enum class Kind { kUnknown, kHistory, kNodes, kApply, kRequest, kForPeer };
  std::uint64_t number = 0;
  Kind kind = Kind::kUnknown;
  std::string request;
  std::string account;  // Who asks, of the last two kinds.

  bool IsPetition() const { return kind == Kind::kRequest || kind == Kind::kForPeer; }
};

struct ForwardedReply {
  std::uint64_t number = 0;
  absl::StatusOr<std::string> response;
};

// A monostate is a kind of message that this release does not know.
using Received = std::variant<std::monostate, Message, ForwardedRequest, ForwardedReply>;

// One link's encoding. It remembers the last seal, so that a signer's certificate crosses the link
// once, and so does the digest that a verdict shares with its proposal.
class TreeCodec {
 public:
  std::string Encode(const Message& message);
  static std::string Encode(const ForwardedRequest& errand);
  static std::string Encode(const ForwardedReply& reply);
  // Accepts any bytes. A proposal or a verdict comes out only if a candidate has signed it.
  absl::StatusOr<Received> Decode(const std::string& bytes, const Credential& credential);

 private:
  SignedMessage sent_;
  SignedMessage received_;
};

// These fill in the seal. A daemon that is alone has no credential, and leaves it unsigned.
std::shared_ptr<const Proposal> Sign(Proposal proposal, const Credential* credential);
std::shared_ptr<const CommitNotice> Sign(CommitNotice verdict, const Credential* credential);

// A verdict that stands by itself: for a restart, or to prove that an epoch was reached.
std::string ProofOf(const CommitNotice& verdict);
absl::StatusOr<std::shared_ptr<const CommitNotice>> OpenProof(const std::string& proof,
                                                              const Credential* credential);

struct NodeReport {
  std::shared_ptr<const HostReport> report;  // Never null.
  std::vector<PortObservation> sightings;
  std::string release;
  std::uint32_t protocol = 0;
  Time credential_expires_at{};
  std::string later_proof;  // Of its own epoch, if the coordinator has named an earlier one.
  Bytes holdings;           // The port names of its processes, or null.
};
std::string EncodeIntro(const NodeReport& intro);
absl::StatusOr<NodeReport> DecodeIntro(const std::string& bytes);

}  // namespace mapperd
