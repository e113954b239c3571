// The issuing side: the keys that make a cluster's credentials. No daemon holds them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/trust/certificate.h"
#include "core/fabric/cluster_ids.h"

namespace mapperd {

// What an etcd member needs for TLS, as PEM. No authority here ever signs for an agent.
struct EtcdCredential {
  std::string key;
  std::string certificate;
  std::string client_authorities;  // Of candidates and members.
  std::string peer_authorities;    // Of members alone.
};

// Immutable. Holds a signing key for each HolderKind.
class Authority {
 public:
  // A change of authority goes round these. Credentials of neighbouring stages accept each other,
  // so nodes can move one at a time.
  enum class Stage {
    kSettled,
    kTrustBoth,  // The old keys still sign.
    kSwitched,   // The new keys sign, and the old ones are still trusted.
  };

  static Authority Create(const std::string& cluster);
  static absl::StatusOr<Authority> Parse(std::string_view name, std::string_view text);
  std::string Pem() const;  // With the keys.
  // What a peer cluster needs to know our candidates. It has no secret.
  std::string PemForPeers() const { return Trusted(HolderKind::kCandidate); }

  const std::string& cluster() const { return signing_[0].certificate.subject().cluster; }
  Stage stage() const;
  Authority AtNextStage() const;

  // The text of a credential's file, with a new key.
  std::string Issue(Role role, const std::string& name, Time expires_at) const;
  // `host` is a valid host name or IP address, without brackets.
  EtcdCredential IssueForEtcd(const std::string& host, Time expires_at) const;

 private:
  Authority() = default;

  KeyPair Certify(HolderKind kind, const std::string& name, Time expires_at) const;
  std::string Trusted(HolderKind kind) const;

  // Each is indexed by HolderKind. At least one of the last two is empty.
  std::vector<KeyPair> signing_;
  std::vector<KeyPair> coming_;
  std::vector<Certificate> going_;
};

}  // namespace mapperd
