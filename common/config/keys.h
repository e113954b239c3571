// The keys of the settings file: each one's name, an example, and the values that it takes. A new
// setting needs a member in Settings, a row in Keys() and a row in docs/settings.md.
#pragma once

#include <sys/un.h>
#include <toml++/toml.h>

#include <algorithm>
#include <functional>

#include "common/config/settings.h"

namespace mapperd::config {

inline constexpr std::size_t kMaxRunDirBytes =
    sizeof(sockaddr_un::sun_path) - 1 -
    std::max({sizeof kApiSocket, sizeof kAdminSocket, sizeof kPluginSocket});

inline constexpr char kHowToListPeers[] =
    R"(list a peer as a section [peers.beta] with candidates = ["head1"] and authority = "PATH")";

// How the value of one key is read into its setting, which must outlive the reader.
struct Reader {
  std::string wanted;  // Completes "must be ...".
  std::function<bool(const toml::node&)> read;
  bool secret = false;
};

struct Key {
  std::string name;
  std::string_view example;
  Reader reader;
};

std::vector<Key> Keys(Settings& into);  // All but the peers' keys.

// Returns the key "peers.NAME.FIELD", and adds the peer NAME to `peers` if it is new. The key is
// valid until `peers` changes again.
absl::StatusOr<Key> PeerKey(std::string_view key, std::vector<PeerCluster>& peers);

}  // namespace mapperd::config
