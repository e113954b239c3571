#include "common/trust/peer_authority.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "common/trust/pem.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

std::optional<std::string> WhyNotPeerAuthority(const PemFile& file, const std::string& cluster) {
  if (!file.keys.empty()) return "it holds a secret key, which must not leave its cluster";
  if (!file.holders.empty()) return "it holds a node's certificate";
  if (file.authorities.empty()) return "it holds no certificate";
  for (const Certificate& authority : file.authorities) {
    const Subject& subject = authority.subject();
    if (!absl::EqualsIgnoreCase(subject.cluster, cluster)) {
      return fmt::format("it is of cluster {}", subject.cluster);
    }
    if (subject.kind != HolderKind::kCandidate) {
      return fmt::format("it holds the {} authority", KindName(subject.kind));
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<PeerAuthority> PeerAuthority::Parse(const std::string& cluster,
                                                   std::string_view name, std::string_view text) {
  ASSIGN_OR_RETURN(PemFile file, ParsePem(name, text));
  if (const auto why = WhyNotPeerAuthority(file, cluster)) {
    return absl::InvalidArgumentError(
        fmt::format("{} is not the authority of peer {}: {}; use the for-peers.pem that `mapctl "
                    "init` wrote there",
                    Printable(name), cluster, *why));
  }
  return PeerAuthority(cluster, std::move(file.authorities));
}

// IsIssuedBy() requires the authority's cluster and kind, and Parse() has checked those.
bool PeerAuthority::HasIssued(const Certificate& certificate) const {
  return !certificate.subject().is_authority &&
         std::ranges::any_of(authorities_, [&](auto& one) { return certificate.IsIssuedBy(one); });
}

absl::StatusOr<Identity> IdentifyPeer(const std::vector<PeerAuthority>& peers,
                                      std::string_view certificate, std::optional<Time> now) {
  const auto shown = ParseCertificate(certificate);
  if (!shown.ok()) return absl::PermissionDeniedError(shown.status().message());
  const Subject& subject = shown->subject();
  const auto peer = std::ranges::find_if(peers, [&](auto& one) { return one.HasIssued(*shown); });
  if (peer == peers.end()) {
    return absl::PermissionDeniedError(
        subject.kind == HolderKind::kCandidate
            ? fmt::format("cluster {} is not listed as a peer, or is listed with another authority",
                          subject.cluster)
            : "only a candidate speaks for a peer cluster");
  }
  Identity identity{peer->cluster(), Role::kCandidate, subject.name, subject.expires_at};
  if (now && *now > identity.expires_at) {
    return absl::PermissionDeniedError(*ExpiryNotice(identity, *now));
  }
  return identity;
}

}  // namespace mapperd
