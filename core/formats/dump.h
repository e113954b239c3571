// Reads and writes the text that ibnetdiscover prints. docs/dumps.md says what is accepted.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/fabric.h"
#include "core/fabric/health.h"

namespace mapperd {

// Limits on a dump. Each is above what a subnet's 49,151 LIDs allow in practice. A line has at most
// kMaxLineBytes.
inline constexpr std::size_t kMaxDumpBytes = std::size_t{256} << 20;
inline constexpr std::size_t kMaxDumpNodes = 65'536;
inline constexpr std::size_t kMaxDumpPorts = 2'097'152;                 // Of all nodes together.
inline constexpr std::size_t kMaxDumpAddresses = std::size_t{1} << 20;  // 2^LMC for each end port.
inline constexpr std::size_t kMaxDumpEntries = std::size_t{1} << 29;    // Switches times addresses.

// Reads the output of `ibnetdiscover` or `ibnetdiscover -p`, and skips any other text that a
// terminal logged with it. Links are Active, with an unknown MTU, and an unassigned LID is 0. An
// error reads "NAME:LINE: cause", where NAME is `name`.
//
// The -p form has no LMC and no node GUIDs, so a node takes the GUID of its lowest port. A dump
// with a duplicate GUID is refused, since a Fabric cannot hold both nodes.
absl::StatusOr<Fabric> ParseDump(std::string_view name, std::string_view text);

struct Dump {
  Fabric fabric;  // Omits the second node with a GUID, and the cable of a second port with a GUID.
  // Sorted by GUID, then by port. `node` is the shared node GUID or port GUID. `behind` is a port
  // that is cabled to a node or port with that GUID, usually to the one that was left out. Neither
  // `node` nor `behind` need be in the fabric.
  std::vector<Duplicate> duplicates;
};

// Like ParseDump(), but lists duplicate GUIDs instead of refusing them. ibnetdiscover treats two
// nodes with one node GUID as a single node, so only the progress lines of `ibnetdiscover -s`
// reveal those.
absl::StatusOr<Dump> ParseDumpWithDuplicates(std::string_view name, std::string_view text);

// Writes the present nodes and the links that are up, as ibnetdiscover would, in a form that ibsim
// loads. Comments carry what the format cannot. So ParseDump() restores everything except the SMs,
// the ports with no link, and the state, rate and MTU of a switch's port 0.
std::string FormatDump(const Fabric& fabric);

}  // namespace mapperd
