#include "mapperd/peers/trusted.h"

#include "common/base/files.h"
#include "common/trust/pem.h"
#include "fmt/core.h"

namespace mapperd::peers {

absl::StatusOr<std::unique_ptr<Trusted>> Trusted::Open(const std::vector<PeerCluster>& peers,
                                                       std::function<void()> on_change) {
  auto trusted = std::make_unique<Trusted>();
  trusted->on_change_ = std::move(on_change);
  for (const PeerCluster& peer : peers) trusted->files_.emplace_back().peer = peer;
  trusted->Refresh();
  const std::vector<std::string> troubles = trusted->Troubles();
  if (!troubles.empty()) return absl::InvalidArgumentError(troubles.front());
  return trusted;
}

bool Trusted::Refresh() {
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

absl::StatusOr<Identity> Trusted::Identify(std::string_view certificate, std::optional<Time> now) {
  const std::lock_guard lock(mutex_);
  if (Refresh()) on_change_();
  std::vector<PeerAuthority> authorities;
  for (const File& file : files_) {
    if (file.authority.ok()) authorities.push_back(*file.authority);
  }
  return IdentifyPeer(authorities, certificate, now);
}

std::vector<std::string> Trusted::Troubles() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> troubles;
  for (const File& file : files_) {
    if (file.authority.ok()) continue;
    troubles.push_back(fmt::format("peers.{}.authority: {}", file.peer.name,
                                   std::string(file.authority.status().message())));
  }
  return troubles;
}

}  // namespace mapperd::peers
