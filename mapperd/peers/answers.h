// The coordinator's answers to the two requests about peers.
#pragma once

#include "common/config/settings.h"
#include "common/requests/message.h"

namespace mapperd::peers {

// A page of libmapclient/src/host_table.h, from the map that jobs on this node see. The request has
// the index of the page's first host.
requests::Reply AnswerHosts(const std::filesystem::path& run_dir, const std::string& request);

// A text for each peer, which has its name and then its candidates, joined by commas.
requests::Reply AnswerPeers(const std::vector<PeerCluster>& peers);

// Either of those. A peer is not told who the others are.
requests::Reply Answer(const Settings& settings, const requests::Petition& petition);

}  // namespace mapperd::peers
