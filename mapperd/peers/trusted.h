// The authorities of the listed peers, as their files are now.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "common/config/settings.h"
#include "common/trust/peer_authority.h"

namespace mapperd::peers {

// Any thread may call it. An admin may replace a file at any time. While one is missing or damaged,
// that peer is a stranger.
class Trusted {
 public:
  // `on_change` is called, under a lock, when Troubles() may have changed. The files must be sound.
  static absl::StatusOr<std::unique_ptr<Trusted>> Open(const std::vector<PeerCluster>& peers,
                                                       std::function<void()> on_change);

  // As IdentifyPeer. It reads the files, which are a kilobyte each, and parses those that changed.
  absl::StatusOr<Identity> Identify(std::string_view certificate, std::optional<Time> now);
  std::vector<std::string> Troubles() const;

 private:
  struct File {
    PeerCluster peer;
    absl::StatusOr<std::string> text;
    absl::StatusOr<PeerAuthority> authority;
  };

  bool Refresh();  // Returns whether any file has changed.

  std::function<void()> on_change_;
  mutable std::mutex mutex_;
  std::vector<File> files_;
};

}  // namespace mapperd::peers
