// The coordinator's answers to kHosts and kPeers.
#pragma once

#include "common/config/settings.h"
#include "common/requests/message.h"

namespace mapperd::peers {

// Returns a page of the host table (common/requests/host_table.h), read from the map file in
// `run_dir`. The request's `body` holds the index of the page's first host.
requests::Reply AnswerHosts(const std::filesystem::path& run_dir, const std::string& body);

// Returns one text for each peer. It holds the peer's name, and then its candidates joined by
// commas.
requests::Reply AnswerPeers(const std::vector<PeerCluster>& peers);

}  // namespace mapperd::peers
