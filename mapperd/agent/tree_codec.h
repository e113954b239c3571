// Encodes and decodes the agent tree's messages, as proto/tree.proto defines them. Everything that
// another node sends is validated here, including its signatures.
#pragma once

#include "common/trust/credential.h"
#include "core/fabric/host_report.h"
#include "core/tree/messages.h"

namespace mapperd {

// A local client's request that only a node further up the tree can answer.
struct ForwardedRequest {
  enum class Kind { kUnknown, kHistory, kNodes, kApply, kRequest, kForPeer };
  std::uint64_t number = 0;
  Kind kind = Kind::kUnknown;
  std::string request;
  std::string account;  // UserRequest::Account(), for kRequest and kForPeer.

  bool IsUserRequest() const { return kind == Kind::kRequest || kind == Kind::kForPeer; }
};

struct ForwardedReply {
  std::uint64_t number = 0;
  absl::StatusOr<std::string> response;
};

// A monostate is a kind of message that this release does not know.
using Received = std::variant<std::monostate, Message, ForwardedRequest, ForwardedReply>;

// The codec of one connection. It remembers the last signed message in each direction. A signer's
// certificate is therefore sent only once. Likewise, a commit notice does not repeat the digest of
// its proposal.
class TreeCodec {
 public:
  std::string Encode(const Message& message);
  static std::string Encode(const ForwardedRequest& request);
  static std::string Encode(const ForwardedReply& reply);
  // Accepts any bytes. Returns a proposal or a commit notice only if a candidate has signed it.
  absl::StatusOr<Received> Decode(const std::string& bytes, const Credential& credential);

 private:
  SignedMessage sent_;
  SignedMessage received_;
};

// Both fill in the field `signed_message`. A standalone daemon passes no credential, and gets a
// message with no signature.
std::shared_ptr<const Proposal> Sign(Proposal proposal, const Credential* credential);
std::shared_ptr<const CommitNotice> Sign(CommitNotice notice, const Credential* credential);

// A commit proof is a signed commit notice that can be decoded without a connection's state. A node
// stores one beside its map for the next start, and sends one to prove that it has a later epoch.
std::string EncodeCommitProof(const CommitNotice& notice);
absl::StatusOr<std::shared_ptr<const CommitNotice>> DecodeCommitProof(const std::string& proof,
                                                                      const Credential* credential);

// What a node tells the coordinator about itself.
struct NodeReport {
  std::shared_ptr<const HostReport> report;  // Never null.
  std::vector<PortObservation> port_observations;
  std::string release;
  std::uint32_t protocol = 0;
  Time credential_expires_at{};
  // The proof of the node's active epoch, if the coordinator has announced an earlier epoch.
  std::string later_proof;
  Bytes port_names;  // The packed port names that the node's processes publish, or null.
};
std::string EncodeNodeReport(const NodeReport& node_report);
absl::StatusOr<NodeReport> DecodeNodeReport(const std::string& bytes);

}  // namespace mapperd
