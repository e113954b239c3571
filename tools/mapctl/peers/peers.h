// What the commands about peer clusters share.
#pragma once

#include <string>

#include "common/requests/client.h"

namespace mapperd::mapctl {

requests::PeerQuery NewPeerQuery();  // Asks through this node's daemon.

// Returns names[value], or "unknown" for a value that only a peer's later release knows.
const char* EnumName(std::uint32_t value, std::initializer_list<const char*> names);

// Returns "; did you mean node7?" if `word` is close to the name of a host in `table`, or else "".
std::string SuggestHost(const requests::HostTable& table, const std::string& word);
// Returns "; did you mean beta?" if `cluster` is not a peer but is close to one, or else "".
std::string SuggestPeer(const std::string& cluster);

}  // namespace mapperd::mapctl
