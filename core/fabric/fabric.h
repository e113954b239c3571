// The model of one subnet: its nodes, ports and cables. Live, recorded and synthetic fabrics all
// take this form.
//
// A node or a cable is "present" if discovery can see it now. A map also "remembers" nodes and
// cables that have gone (see remember.h).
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
  Lid lid{};  // The base LID of 2^lmc. Zero until the SM assigns one.
  std::uint8_t lmc = 0;
  PortState state = PortState::kDown;
  std::uint8_t lanes = 0;  // The width as this end reports it: 1, 2, 4, 8, 12, or 0 if unknown.
  Speed speed = Speed::kUnknown;
  std::uint16_t mtu = 0;       // In bytes, or 0 if unknown.
  bool virtual_ports = false;  // An adapter's port that can have virtual ports, as for SR-IOV.
  // The other end of the cable, whose own `peer` is this port. A map remembers a cable that is
  // down. Both ends then keep `peer`, are kDown, and have `down_since`.
  std::optional<PortId> peer;
  std::optional<Time> down_since;

  bool LinkIsUp() const { return peer && state != PortState::kDown; }
  friend bool operator==(const Port&, const Port&) = default;
};

// The data rate in Mb/s, or 0 if the width or the speed is unknown.
std::uint32_t MegabitsPerSecond(const Port& port);

struct HostReport;

// The latest report from the agent on an adapter's host, or null. Compares by value.
struct AgentReport {
  std::shared_ptr<const HostReport> host;

  friend bool operator==(const AgentReport& a, const AgentReport& b) {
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
  bool adaptive = false;  // The switch may route adaptively, and so not by its LFT alone.
  // While it routes adaptively, the switch refuses a standard LFT Set. Otherwise such a Set turns
  // adaptive routing off.
  bool rejects_lft_writes = false;
  std::string description;  // NodeDescription. Untrusted: the node's owner can set any bytes.
  std::string mapped_name;  // From the site's node-name map, or empty.
  // Indexed by port number, so never empty. Only a switch uses index 0.
  std::vector<Port> ports;
  // Set for a node that a map remembers but that cannot be reached. Its links are all down.
  std::optional<Time> absent_since;
  AgentReport reported;

  bool IsSwitch() const { return kind == NodeKind::kSwitch; }
  const Port& port(PortNum number) const { return ports[Raw(number)]; }
  Port& port(PortNum number) { return ports[Raw(number)]; }
  friend bool operator==(const Node&, const Node&) = default;
};

// The mapped name, or else the description, or else the GUID. Control characters and invalid UTF-8
// are escaped, so the result is safe in a message or on a terminal.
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
  bool present = false;  // False if the port is only remembered.
  Lid lid{};
  std::uint8_t lmc = 0;
  // The last switch on every route to this port, and that switch's port which leads here. For a
  // switch, they are its own row and port 0. `row` is empty if the cable leads to another adapter.
  std::optional<Row> row;
  PortNum switch_port{};
};

// An immutable fabric with its indexes. The same nodes give an equal fabric in whatever order they
// are passed. Any number of threads may read it.
class Fabric {
 public:
  Fabric() = default;
  // Node GUIDs must be distinct, and the two ends of each cable must name each other. Code that
  // reads nodes from outside must validate that first.
  explicit Fabric(std::vector<Node> nodes, std::vector<SubnetManager> managers = {});

  // These lists are sorted by GUID, and include what is only remembered.
  std::span<const Node> nodes() const { return nodes_; }
  std::span<const Guid> switches() const { return switches_; }
  std::span<const SubnetManager> managers() const { return managers_; }
  // Port 0 of every switch, and every port of another node that has a cable. Ports with a zero GUID
  // are left out. Of several ports with one GUID only one is listed, a present one if possible.
  std::span<const EndPort> end_ports() const { return end_ports_; }

  // The look-ups return null or nothing if there is no match.
  const Node* Find(Guid node) const;
  const Port* Find(PortId port) const;
  const EndPort* FindEndPort(Guid port) const;
  const SubnetManager* FindMaster() const;  // Of several masters, the one with the lowest GUID.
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

// Counts of what is present. `adapters` includes aggregation nodes, and `links` counts the cables
// that are up.
struct FabricCounts {
  int switches = 0;
  int adapters = 0;
  int links = 0;

  friend bool operator==(const FabricCounts&, const FabricCounts&) = default;
};
FabricCounts Count(const Fabric& fabric);

// The state of the link at `port`, which is that of its less advanced end. kDown with no cable.
PortState LinkStateAt(const Fabric& fabric, const Port& port);

// The present switches that may route adaptively.
std::vector<Guid> AdaptiveSwitches(const Fabric& fabric);

// "leaf07 port 12", for messages.
std::string DisplayName(const Fabric& fabric, PortId port);
// The node's display name, or its GUID if the fabric lacks it.
std::string DisplayName(const Fabric& fabric, Guid node);

}  // namespace mapperd
