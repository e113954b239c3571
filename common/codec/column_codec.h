// The entries' part of a change between two maps: their routes and their homes.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "common/codec/envelope.h"
#include "core/fabric/map.h"

namespace mapperd::codec {

// Appends a message for each changed column, and returns how many.
std::size_t EncodeColumns(const Routing& from, const Routing& to, std::string& body);

// Reads `count` messages and fills in the columns of `to`, whose rows and destinations are set.
absl::Status DecodeColumns(const Routing& from, std::size_t count, bool has_homes,
                           MessageReader& reader, Routing& to);

}  // namespace mapperd::codec
