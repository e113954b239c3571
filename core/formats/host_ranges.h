// Host names in the short form that Slurm, pdsh and ParseHosts read.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace mapperd {

// {"login", "node[01-16,20]"}: each name once, whatever their order. Only a name's last digits go
// into a range, and no other character is changed or escaped.
std::vector<std::string> HostRanges(std::span<const std::string> names);
std::string FormatHostRanges(std::span<const std::string> names);  // The same, joined by commas.

}  // namespace mapperd
