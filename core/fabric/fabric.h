// The model of one subnet: its nodes, ports and cables. Live, recorded and synthetic fabrics all
// take this form.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/fabric/ids.h"

namespace mapperd {

enum class NodeKind : std::uint8_t { kAdapter, kSwitch, kRouter };
enum class PortState : std::uint8_t { kDown, kInit, kArmed, kActive };
enum class Speed : std::uint8_t { kUnknown, kSdr, kDdr, kQdr, kFdr10, kFdr, kEdr, kHdr, kNdr };

std::string_view ToString(PortState state);  // "Active".
std::string_view ToString(Speed speed);      // "HDR", or "unknown".

struct Port {
  // Only an end port has a GUID and LIDs: a switch's port 0, or any port of another node.
  Guid guid{};
  Lid lid{};  // The first of 2^lmc. Zero until one is assigned.
  std::uint8_t lmc = 0;
  PortState state = PortState::kDown;
  std::uint8_t lanes = 0;  // The width, as this end reports it: 1, 2, 4, 8, 12, or 0 if unknown.
  Speed speed = Speed::kUnknown;
  std::uint16_t mtu = 0;  // In bytes, or 0 if unknown.
  // The other end of the cable, which names this port in turn. A map remembers a cable that is
  // down: both ends then keep `peer`, are kDown, and have `down_since`.
  std::optional<PortId> peer;
  std::optional<Time> down_since;

  bool LinkIsUp() const { return peer && state != PortState::kDown; }
  friend bool operator==(const Port&, const Port&) = default;
};

// The data rate in Mb/s, or 0 if the width or the speed is unknown.
std::uint32_t MegabitsPerSecond(const Port& port);

struct HostReport;

// What the agent on an adapter's host last said, if it has one. Compares by value.
struct Reported {
  std::shared_ptr<const HostReport> host;

  friend bool operator==(const Reported& a, const Reported& b) {
    return a.host == b.host || (a.host && b.host && Same(*a.host, *b.host));
  }
  static bool Same(const HostReport& a, const HostReport& b);
};

struct Node {
  Guid guid{};
  NodeKind kind = NodeKind::kAdapter;
  Guid system_image{};
  std::uint32_t vendor_id = 0;
  std::uint16_t device_id = 0;
  bool enhanced_port0 = false;
  bool adaptive = false;    // A switch that may route adaptively, and so not by its table alone.
  std::string description;  // NodeDescription: any bytes, chosen by whoever runs the node.
  std::string mapped_name;  // From the site's node-name map, or empty.
  // Indexed by port number, so never empty. Only a switch uses index 0.
  std::vector<Port> ports;
  // Set for a node that a map remembers but that cannot be reached. Its links are all down.
  std::optional<Time> absent_since;
  Reported reported;

  bool IsSwitch() const { return kind == NodeKind::kSwitch; }
  const Port& port(PortNum number) const { return ports[Raw(number)]; }
  Port& port(PortNum number) { return ports[Raw(number)]; }
  friend bool operator==(const Node&, const Node&) = default;
};

// The mapped name, else the description, else the GUID, with control characters and bytes that are
// not UTF-8 escaped: safe in a message or on a terminal.
std::string DisplayName(const Node& node);

struct SubnetManager {
  enum class State : std::uint8_t { kNotActive, kDiscovering, kStandby, kMaster };
  Guid port{};
  State state = State::kNotActive;
  std::uint8_t priority = 0;

  friend bool operator==(const SubnetManager&, const SubnetManager&) = default;
};

// A switch's position in Fabric::switches(), and so its row in the routes.
using Row = std::uint32_t;

// A port that packets can be addressed to.
struct EndPort {
  // A router's port counts as a host's: it sends and receives the jobs' traffic.
  enum class Role : std::uint8_t { kHost, kSwitch, kAggregation };
  Guid guid{};
  PortId id;
  Role role = Role::kHost;
  bool present = false;  // False for one that is only remembered.
  Lid lid{};
  std::uint8_t lmc = 0;
  // The last switch on every route to it, and the port that leads from there to it: 0 for the
  // switch itself. No row if its cable leads to another adapter.
  std::optional<Row> row;
  PortNum switch_port{};
};

// An immutable fabric with its indexes. Equal nodes give an equal fabric, in whatever order they
// came. Any number of threads may read one.
class Fabric {
 public:
  Fabric() = default;
  // Node GUIDs must be distinct and cables must name each other: whoever reads them from outside
  // checks that first.
  explicit Fabric(std::vector<Node> nodes, std::vector<SubnetManager> managers = {});

  std::span<const Node> nodes() const { return nodes_; }                 // By GUID.
  std::span<const Guid> switches() const { return switches_; }           // By GUID, absent too.
  std::span<const SubnetManager> managers() const { return managers_; }  // By GUID.
  // Every switch, and every other port that has a cable, by GUID. Ports with a zero GUID are left
  // out, and of several with one GUID a single one stays, present if any is.
  std::span<const EndPort> end_ports() const { return end_ports_; }

  const Node* Find(Guid node) const;  // Null if there is none; likewise the next two.
  const Port* Find(PortId port) const;
  const EndPort* FindEndPort(Guid port) const;
  std::optional<Row> RowOf(Guid node) const;
  const Node& SwitchAt(Row row) const { return nodes_[switch_nodes_[row]]; }

  friend bool operator==(const Fabric& a, const Fabric& b) {
    return a.nodes_ == b.nodes_ && a.managers_ == b.managers_;
  }

 private:
  void IndexEndPorts();

  std::vector<Node> nodes_;
  std::vector<SubnetManager> managers_;
  std::vector<Guid> switches_;
  std::vector<std::uint32_t> switch_nodes_;
  std::vector<EndPort> end_ports_;
  absl::flat_hash_map<Guid, std::uint32_t> node_index_;
  absl::flat_hash_map<Guid, Row> rows_;
};

// What is present. Adapters include aggregation nodes; links are cables that are up.
struct FabricCounts {
  int switches = 0;
  int adapters = 0;
  int links = 0;

  friend bool operator==(const FabricCounts&, const FabricCounts&) = default;
};
FabricCounts Count(const Fabric& fabric);

// The present switches that may route adaptively.
std::vector<Guid> AdaptiveSwitches(const Fabric& fabric);

// "leaf07 port 12", for messages.
std::string DisplayName(const Fabric& fabric, PortId port);
// The node's display name, or its GUID if the fabric lacks it.
std::string DisplayName(const Fabric& fabric, Guid node);

}  // namespace mapperd
