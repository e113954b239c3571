#include "mapperd/peers/peer_trust_store.h"

#include "common/base/files.h"
#include "common/trust/pem.h"
#include "fmt/core.h"

namespace mapperd::peers {

absl::Status PeerTrustStore::Load(const std::vector<PeerCluster>& peers) {
  const MutexLock lock(mutex_);
  for (const PeerCluster& peer : peers) files_.emplace_back().peer = peer;
  Refresh();
  const std::vector<std::string> errors = Errors();
  return errors.empty() ? absl::OkStatus() : absl::InvalidArgumentError(errors.front());
}

absl::StatusOr<Identity> PeerTrustStore::Identify(std::string_view certificate,
                                                  std::optional<Time> now) {
  const MutexLock lock(mutex_);
  if (Refresh()) on_change_(Errors());
  std::vector<PeerAuthority> authorities;
  for (const File& file : files_) {
    if (file.authority.ok()) authorities.push_back(*file.authority);
  }
  return IdentifyPeer(authorities, certificate, now);
}

bool PeerTrustStore::Refresh() {
  bool has_changed = false;
  for (File& file : files_) {
    absl::StatusOr<std::string> text = ReadFile(file.peer.authority, kMaxPemBytes);
    if (text == file.text) continue;
    has_changed = true;
    file.authority = text.ok()
                         ? PeerAuthority::Parse(file.peer.name, file.peer.authority.string(), *text)
                         : text.status();
    file.text = std::move(text);
  }
  return has_changed;
}

std::vector<std::string> PeerTrustStore::Errors() const {
  std::vector<std::string> errors;
  for (const File& file : files_) {
    if (file.authority.ok()) continue;
    errors.push_back(fmt::format("peers.{}.authority: {}", file.peer.name,
                                 std::string(file.authority.status().message())));
  }
  return errors;
}

}  // namespace mapperd::peers
