// The certificate authorities of the listed peer clusters, kept up to date with their files.
#pragma once

#include <functional>

#include "common/base/mutex.h"
#include "common/config/settings.h"
#include "common/trust/peer_authority.h"

namespace mapperd::peers {

// Any thread may call it. An admin may replace a file at any time. While a file is missing or
// damaged, that peer is refused.
class PeerTrustStore {
 public:
  // Takes a sentence for each file that cannot be used. Called under the store's lock.
  using OnChange = std::function<void(std::vector<std::string> errors)>;

  explicit PeerTrustStore(OnChange on_change) : on_change_(std::move(on_change)) {}

  // Call it once, first. Fails if any peer's file cannot be used.
  absl::Status Load(const std::vector<PeerCluster>& peers);

  // As IdentifyPeer. It reads all files, which are a kilobyte each, and parses those that changed.
  absl::StatusOr<Identity> Identify(std::string_view certificate, std::optional<Time> now);

 private:
  struct File {
    PeerCluster peer;
    absl::StatusOr<std::string> text;
    absl::StatusOr<PeerAuthority> authority;
  };

  bool Refresh() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);  // Returns whether any file has changed.
  std::vector<std::string> Errors() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const OnChange on_change_;
  Mutex mutex_;
  std::vector<File> files_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mapperd::peers
