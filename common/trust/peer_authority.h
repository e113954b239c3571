// What a cluster believes of a peer cluster: who its candidates are. No Credential ever holds these
// authorities, so a peer's certificate is a stranger's wherever one decides.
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
  // Reads what Authority::PemForPeers wrote, for the peer that is listed as `cluster`. `name` is
  // for messages. A file with a key in it is refused.
  static absl::StatusOr<PeerAuthority> Parse(const std::string& cluster, std::string_view name,
                                             std::string_view text);

  const std::string& cluster() const { return cluster_; }  // As it is listed.
  bool VouchesFor(const Certificate& certificate) const;   // As a candidate of that cluster.

 private:
  PeerAuthority(std::string cluster, std::vector<Certificate> authorities)
      : cluster_(std::move(cluster)), authorities_(std::move(authorities)) {}

  std::string cluster_;
  std::vector<Certificate> authorities_;
};

// The peer's candidate that holds the PEM `certificate`, or PermissionDenied. The message does not
// tell a stranger which clusters are listed. With no `now`, dates are not looked at.
absl::StatusOr<Identity> IdentifyPeer(const std::vector<PeerAuthority>& peers,
                                      std::string_view certificate, std::optional<Time> now);

}  // namespace mapperd
