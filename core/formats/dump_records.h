// Collects what a dump says about each node, in either of its forms, and validates it into a
// Fabric.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/fabric/fabric.h"
#include "core/formats/dump.h"
#include "core/formats/lines.h"

namespace mapperd {

// How a dump spells each NodeKind.
struct KindSpelling {
  NodeKind kind;
  std::string_view record;     // Starts a node's record.
  std::string_view guid_key;   // Starts the GUID line that precedes the record.
  std::string_view id_prefix;  // Starts a node's quoted id.
  std::string_view column;     // In the -p form.
};
inline constexpr std::array<KindSpelling, 3> kKindSpellings = {{
    {NodeKind::kAdapter, "Ca", "caguid", "\"H-", "CA"},
    {NodeKind::kSwitch, "Switch", "switchguid", "\"S-", "SW"},
    {NodeKind::kRouter, "Rt", "rtguid", "\"R-", "RT"},
}};

// Starts a comment in which FormatDump() stores what the format has no field for. The number is the
// version of these notes.
inline constexpr std::string_view kNote = "mapperd-1";

// Each of these consumes one field. A LID that means "unassigned" gives 0, and an unknown width or
// speed stays unknown.
bool TakeKind(Fields& fields, std::string_view KindSpelling::* spelling, NodeKind& kind);
bool TakeGuid(Fields& fields, Guid& guid);
bool TakeLid(Fields& fields, Lid& lid);
bool TakeRate(Fields& fields, Port& port);

// A cable as seen from one end: that end, then the other end.
using CableFrom = std::pair<PortId, PortId>;

// One end of a cable, and what its line says of the other end.
struct CableEnd {
  int line = 0;
  unsigned number = 0;
  Port port;  // Includes `peer`.
  NodeKind peer_kind = NodeKind::kAdapter;
  Guid peer_port_guid{};  // This and `peer_lid` are zero if the line omits them.
  Lid peer_lid{};
  std::string peer_name;  // Set if ibnetdiscover may have taken it from a node-name map.
};

class DumpRecords {
 public:
  explicit DumpRecords(std::string_view file) : file_(file) {}

  bool empty() const { return nodes_.empty(); }

  // Starts the record of a node, whose `node.ports` holds only port 0. A node may have several
  // records if they agree. Records with the same GUID and no cable in common are two different
  // nodes, called duplicates.
  absl::Status AddNode(int line, Node node, unsigned ports);
  // Adds a cable to the latest record.
  absl::Status AddCable(CableEnd end);
  // Checks that the two ends of each cable agree, and leaves out the nodes and ports with duplicate
  // GUIDs.
  absl::StatusOr<Dump> Finish() &&;

 private:
  // What a CableEnd says about its peer, to be checked once all the nodes are known.
  struct PeerClaim {
    int line;
    std::uint32_t node;
    PortNum port;
    NodeKind peer_kind;
    Lid peer_lid;
    Guid peer_port_guid;
  };

  absl::Status Error(int line, std::string_view cause) const;
  absl::Status CloseRecord();
  // The closed record that has this end of the cable.
  std::optional<std::uint32_t> HolderOf(const CableFrom& cable) const;
  absl::Status Check(const PeerClaim& claim) const;
  std::vector<Duplicate> RemoveDuplicates();

  std::string_view file_;
  std::vector<Node> nodes_;  // The last may repeat an earlier node until it is closed.
  std::vector<int> lines_;   // Where each node's record starts.
  absl::flat_hash_map<Guid, std::uint32_t> index_;  // Holds the first of any duplicates.
  // The other duplicates, by each of their cables.
  absl::flat_hash_map<CableFrom, std::uint32_t> duplicates_;
  std::vector<std::pair<CableFrom, std::string>> peer_names_;  // From the named node's end.
  std::vector<PeerClaim> claims_;
  std::size_t ports_ = 0;
};

}  // namespace mapperd
