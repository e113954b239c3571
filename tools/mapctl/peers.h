// What other commands need to know of the peer clusters.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "libmapclient/src/inquiry.h"

namespace mapperd::mapctl {

mapclient::Inquiry NewInquiry();  // Through this node's daemon.
absl::Status ErrorOf(const mapclient::Outcome& outcome);

// "unknown" for a value past the names: a peer may have a later release, with further values.
const char* Named(std::uint32_t value, std::initializer_list<const char*> names);

std::optional<std::string> FindPeer(const std::string& typed);  // Whatever the letter case.
// "; did you mean node7?" for a `word` that names none of a peer's hosts, or nothing.
std::string SuggestHost(const mapclient::HostTable& table, const std::string& word);
// "; did you mean beta?" if `cluster` is no peer but is close to one. Else nothing.
std::string SuggestPeer(const std::string& cluster);

}  // namespace mapperd::mapctl
