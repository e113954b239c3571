// Encodes the LFT entries that differ between two maps, in the routes and in the homes.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "common/codec/envelope.h"
#include "core/fabric/map.h"

namespace mapperd::codec {

// Appends a ColumnChange message for each changed column, and returns the number of messages.
std::size_t EncodeColumns(const Routing& from, const Routing& to, std::string& body);

// Reads `count` messages and fills in the columns of `to`, whose switches and destinations must
// already be set.
absl::Status DecodeColumns(const Routing& from, std::size_t count, bool has_homes,
                           MessageReader& reader, Routing& to);

}  // namespace mapperd::codec
