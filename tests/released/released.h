// Access to the files in v1/, and checks of what they are known to hold. See v1/README.md.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mapperd/store/store.h"

namespace mapperd::test {

inline constexpr Time kTimeOfEpoch36{std::chrono::milliseconds{1798888416814}};

std::filesystem::path ReleasedPath(std::string_view name);
std::string ReleasedBytes(std::string_view name);
// Reads a file whose lines each hold a word and then bytes in base64.
std::vector<std::pair<std::string, std::string>> ReleasedLines(std::string_view name);

// Checks the hosts, cables, drains and routes of the map of `epoch`, which is from 1 to 37.
void ExpectReleasedMap(const Map& map, std::uint64_t epoch);
// Checks every map and every record, from epoch 1 to `latest`.
void ExpectReleasedHistory(Store& store, std::uint64_t latest);

}  // namespace mapperd::test
