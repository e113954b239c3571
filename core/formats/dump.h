// The text that ibnetdiscover writes. docs/dumps.md says what is accepted.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/fabric.h"
#include "core/fabric/health.h"

namespace mapperd {

// Each is above what a subnet's 49,151 LIDs allow in practice. A line has at most kMaxLineBytes.
inline constexpr std::size_t kMaxDumpBytes = std::size_t{256} << 20;
inline constexpr std::size_t kMaxDumpNodes = 65'536;
inline constexpr std::size_t kMaxDumpPorts = 2'097'152;                 // Of all nodes together.
inline constexpr std::size_t kMaxDumpAddresses = std::size_t{1} << 20;  // 2^LMC for each end port.
inline constexpr std::size_t kMaxDumpEntries = std::size_t{1} << 29;    // Switches times addresses.

// Reads the output of `ibnetdiscover` or `ibnetdiscover -p`, among whatever else a terminal
// logged. Links are Active, with an unknown MTU; an unassigned LID is 0. `name` is for the error,
// which reads "NAME:LINE: cause".
//
// The -p form has no LMC and no node GUIDs: a node takes the GUID of its lowest port. A dump
// that shows a duplicate GUID is refused, since no fabric can hold both nodes.
absl::StatusOr<Fabric> ParseDump(std::string_view name, std::string_view text);

struct Dump {
  Fabric fabric;  // Has each GUID once: the other node, or the other port's cable, is left out.
  // By GUID, then by port. `node` is the GUID that is shared, a node's or a port's. `behind` is a
  // port that leads to one of its holders, as a rule the one left out. The fabric may lack either.
  std::vector<Duplicate> duplicates;
};

// As ParseDump, but lists duplicate GUIDs instead of refusing them. ibnetdiscover takes two nodes
// with one node GUID for one, so only the progress lines of `ibnetdiscover -s` give those away.
absl::StatusOr<Dump> ParseDumpWithDuplicates(std::string_view name, std::string_view text);

// Writes the present nodes and the links that are up, as ibnetdiscover would, in a form that ibsim
// loads. Comments carry what the format cannot, so ParseDump gives all of it back, except for the
// subnet managers, ports with no link, and the state, rate and MTU of a switch's port 0.
std::string FormatDump(const Fabric& fabric);

}  // namespace mapperd
