// Writes host names in the short form that Slurm, pdsh and ParseHosts() read.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace mapperd {

// Returns ranges such as {"login", "node[01-16,20]"}, with each name once, whatever the input's
// order. Only a name's trailing digits go into a range. No other character is changed or escaped.
std::vector<std::string> HostRanges(std::span<const std::string> names);
std::string FormatHostRanges(std::span<const std::string> names);  // The same, joined by commas.

}  // namespace mapperd
