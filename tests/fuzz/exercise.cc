#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "core/fabric/changes.h"
#include "core/fabric/find.h"
#include "core/fabric/paths.h"
#include "core/fabric/pruning.h"
#include "core/formats/dump.h"
#include "core/formats/tables.h"
#include "core/util/printable.h"
#include "core/verify/verifier.h"
#include "tests/fuzz/fuzz.h"

namespace mapperd::fuzz {
namespace {

void CheckIndexes(const Fabric& fabric) {
  for (const Node& node : fabric.nodes()) {
    Require(fabric.Find(node.guid) == &node, "a node's GUID finds it");
    for (std::size_t number = 0; number < node.ports.size(); ++number) {
      const Port& port = node.ports[number];
      if (!port.peer) continue;
      const PortId here{node.guid, static_cast<PortNum>(number)};
      const Port* far = fabric.Find(*port.peer);
      Require(far && far->peer == here, "a cable's two ends name each other");
    }
  }
  for (const EndPort& end : fabric.end_ports()) {
    Require(fabric.FindEndPort(end.guid) == &end, "a port's GUID finds it");
  }
}

void CheckHosts(const Fabric& fabric) {
  const std::vector<Host> hosts = HostsOf(fabric);
  absl::flat_hash_set<std::string> names;
  for (const Host& host : hosts) {
    Require(!host.name.empty() && Printable(host.name) == host.name, "a host's name is printable");
    Require(names.insert(absl::AsciiStrToLower(host.name)).second, "no two hosts have one name");
    Require(!host.ports.empty() && host.ports.size() == host.devices.size(), "a host has ports");
  }
  for (const Host* host : Some(hosts)) {
    // A switch may have the same name, which is an error of another kind.
    const absl::Status found = FindEndPorts(fabric, host->name).status();
    Require(Accepted(found) || !absl::IsNotFound(found), "a host's name is known");
  }
  for (const Node* node : Some(fabric.nodes())) {
    Accepted(FindPort(fabric, node->description + ":1").status());
  }
  HostsInLeafOrder(fabric);
}

void CheckRoutes(const Fabric& fabric, const Routes& routes) {
  const Report report = Verify(fabric, routes);
  for (const std::string& line : Describe(fabric, report)) {
    Require(Printable(line) == line, "a finding is printable");
  }
  for (const EndPort* from : Some(fabric.end_ports())) {
    for (const EndPort* to : Some(fabric.end_ports())) {
      const Route route = Trace(fabric, routes, *from, {to->guid});
      Require(route.hops.size() <= fabric.switches().size(), "a trace meets a switch once");
      Require(
          route.ending != Ending::kLoop || report.looping_destinations > 0 || !IsCoherent(fabric),
          "the verifier finds the loop that a trace does");
    }
  }
}

void CheckText(const Fabric& fabric, const Routes& routes) {
  // A saved map can hold what a dump cannot, such as a width of 36.
  Accepted(ParseDump("dump", FormatDump(fabric)).status());
  const FabricCounts census = Count(fabric);
  if (census.switches == 0) return;
  for (const TableForm form : {TableForm::kOpenSm, TableForm::kIbroute}) {
    const auto tables = ParseTables("tables", FormatTables(fabric, routes, form));
    Require(tables.ok(), "written tables are read: " + tables.status().ToString());
    Require(std::ssize(*tables) == census.switches, "each present switch has a table");
  }
}

}  // namespace

bool IsCoherent(const Fabric& fabric) {
  absl::flat_hash_set<Guid> guids;
  for (const Node& node : fabric.nodes()) {
    for (const Port& port : node.ports) {
      if (port.guid != Guid{} && !guids.insert(port.guid).second) return false;
      if (port.LinkIsUp() && (node.absent_since || !fabric.Find(*port.peer)->LinkIsUp()))
        return false;
    }
  }
  return true;
}

void Exercise(const Fabric& fabric, const Routes& routes) {
  CheckIndexes(fabric);
  CheckHosts(fabric);
  const std::string summary = Summarize(Present(fabric), fabric) + Summarize(fabric, {});
  Require(Printable(summary) == summary, "a summary of changes is printable");
  // A few lines can ask for thousands of destinations, which only makes the fuzzer slow.
  constexpr std::size_t kMaxEntries = 4096;
  if (routes.switches.size() * routes.destinations.size() > kMaxEntries) return;
  CheckRoutes(fabric, routes);
  CheckText(fabric, routes);
}

}  // namespace mapperd::fuzz
