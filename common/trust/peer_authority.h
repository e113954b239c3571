// The authority of a peer cluster, which identifies that cluster's candidates. A Credential never
// holds such an authority, so a peer's candidate is never mistaken for a node of this cluster.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/trust/certificate.h"
#include "common/trust/credential.h"

namespace mapperd {

// Immutable. Any thread may call it.
class PeerAuthority {
 public:
  // Parses the output of Authority::PemForPeers() for the peer that the settings call `cluster`.
  // `name` is for error messages. A file that holds a private key is refused.
  static absl::StatusOr<PeerAuthority> Parse(const std::string& cluster, std::string_view name,
                                             std::string_view text);

  const std::string& cluster() const { return cluster_; }  // As the settings spell it.
  // Whether `certificate` is that of one of the peer's candidates.
  bool HasIssued(const Certificate& certificate) const;

 private:
  PeerAuthority(std::string cluster, std::vector<Certificate> authorities)
      : cluster_(std::move(cluster)), authorities_(std::move(authorities)) {}

  std::string cluster_;
  std::vector<Certificate> authorities_;
};

// Returns the peer's candidate that holds the PEM `certificate`, or PermissionDenied. The message
// does not reveal which clusters are listed as peers. Expiry is checked only if `now` is given.
absl::StatusOr<Identity> IdentifyPeer(const std::vector<PeerAuthority>& peers,
                                      std::string_view certificate, std::optional<Time> now);

}  // namespace mapperd
