// Short ways for these tests to name things.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "mapperd/fabric/fabric.h"
#include "mapperd/fabric/text/dump.h"
#include "mapperd/host/files.h"
#include "tests/support/files.h"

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

inline std::string SiteText(std::string_view name) {
  return ReadFile(SiteFile(name), kMaxDumpBytes).value();
}

inline Fabric SiteFabric(std::string_view name) { return ParseDump(name, SiteText(name)).value(); }

}  // namespace mapperd::test
