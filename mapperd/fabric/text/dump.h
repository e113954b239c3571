// The text that ibnetdiscover writes. docs/dumps.md says what is accepted.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "mapperd/fabric/fabric.h"

namespace mapperd {

// Each is above what a subnet's 49,151 LIDs allow in practice. A line has at most kMaxLineBytes.
inline constexpr std::size_t kMaxDumpBytes = std::size_t{256} << 20;
inline constexpr std::size_t kMaxDumpNodes = 65'536;
inline constexpr std::size_t kMaxDumpPorts = 2'097'152;  // Of all nodes together.

// Reads the output of `ibnetdiscover` or `ibnetdiscover -p`, among whatever else a terminal
// logged. Links are Active, with an unknown MTU; an unassigned LID is 0. `name` is for the error,
// which reads "NAME:LINE: cause".
//
// The -p form has no LMC and no node GUIDs: a node takes the GUID of its lowest port.
absl::StatusOr<Fabric> ParseDump(std::string_view name, std::string_view text);

// Writes the present nodes and the links that are up, as ibnetdiscover would, in a form that ibsim
// loads. Comments carry what the format cannot, so ParseDump gives all of it back, except for the
// subnet managers, ports with no link, and the state, rate and MTU of a switch's port 0.
std::string FormatDump(const Fabric& fabric);

}  // namespace mapperd
