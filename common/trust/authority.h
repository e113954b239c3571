// A cluster's certificate authority, with which mapctl issues credentials. No daemon holds its
// keys.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/trust/certificate.h"
#include "core/fabric/cluster_ids.h"

namespace mapperd {

// What an etcd member needs for TLS, as PEM. It never includes the agents' authority.
struct EtcdCredential {
  std::string key;
  std::string certificate;
  std::string client_authorities;  // The authorities of candidates and of etcd members.
  std::string peer_authorities;    // Only the authorities of etcd members.
};

// Immutable. Holds a signing key for each HolderKind.
class Authority {
 public:
  // A rotation of the authority's keys goes through these stages and back to kSettled. Credentials
  // of neighbouring stages accept each other, so the nodes can be updated one at a time.
  enum class Stage {
    kSettled,    // There is one set of keys.
    kTrustBoth,  // The old keys still sign, and the new keys are trusted too.
    kSwitched,   // The new keys sign, and the old ones are still trusted.
  };

  static Authority Create(const std::string& cluster);
  static absl::StatusOr<Authority> Parse(std::string_view name, std::string_view text);
  std::string Pem() const;  // Includes the private keys.
  // What a peer cluster needs in order to authenticate our candidates. It holds no secret.
  std::string PemForPeers() const { return TrustedPem(HolderKind::kCandidate); }

  const std::string& cluster() const { return signing_[0].certificate.subject().cluster; }
  Stage stage() const;
  Authority AtNextStage() const;

  // Returns the text of a credential file, with a new key.
  std::string Issue(Role role, const std::string& name, Time expires_at) const;
  // `host` is a valid host name or IP address, without brackets.
  EtcdCredential IssueForEtcd(const std::string& host, Time expires_at) const;

 private:
  Authority() = default;

  KeyPair Certify(HolderKind kind, const std::string& name, Time expires_at) const;
  std::string TrustedPem(HolderKind kind) const;

  // Each is indexed by HolderKind.
  std::vector<KeyPair> signing_;
  std::vector<KeyPair> next_;          // Empty except at kTrustBoth.
  std::vector<Certificate> previous_;  // Empty except at kSwitched.
};

}  // namespace mapperd
