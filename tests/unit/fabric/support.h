// Short ways for these tests to name things.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_replace.h"
#include "core/fabric/fabric.h"
#include "tests/support/dumps.h"

namespace mapperd::test {

inline PortId At(Guid node, int port) { return {node, static_cast<PortNum>(port)}; }

// The node whose description is `description`.
inline Guid Described(const Fabric& fabric, std::string_view description) {
  for (const Node& node : fabric.nodes()) {
    if (node.description == description) return node.guid;
  }
  throw std::invalid_argument(std::string(description));
}

// `fabric` after `edit` has changed one node.
template <typename Edit>
Fabric Edited(const Fabric& fabric, Guid node, Edit edit) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  edit(nodes[fabric.Find(node) - fabric.nodes().data()]);
  return Fabric(std::move(nodes));
}

template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

inline std::string Utf16(const std::string& ascii, bool big_endian) {
  std::string text = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : ascii) text += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return text;
}

// A file as Windows, editors and people leave it, each with its reason. None changes its meaning.
using Variants = std::vector<std::pair<const char*, std::string>>;
inline Variants WaysToSave(const std::string& ascii) {
  const auto ends = [&](const char* end) { return absl::StrReplaceAll(ascii, {{"\n", end}}); };
  return {{"CRLF", ends("\r\n")},
          {"CR", ends("\r")},
          {"BOM", "\xef\xbb\xbf" + ends("\r\n")},
          {"PowerShell", Utf16(ends("\r\n"), false)},
          {"big-endian", Utf16(ascii, true)},
          {"blank lines and indents", "\n " + ends("  \n\n\t ")},
          {"spaces around tabs", absl::StrReplaceAll(ascii, {{"\t", " \t "}})},
          {"no last newline", ascii.substr(0, ascii.size() - 1)}};
}

}  // namespace mapperd::test
