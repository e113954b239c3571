// What a dump says of each node, in either of its forms, and the checks that make it a fabric.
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
  std::string_view guid_key;   // Starts the line above that.
  std::string_view id_prefix;  // Starts a node's quoted id.
  std::string_view column;     // In the -p form.
};
inline constexpr std::array<KindSpelling, 3> kKindSpellings = {{
    {NodeKind::kAdapter, "Ca", "caguid", "\"H-", "CA"},
    {NodeKind::kSwitch, "Switch", "switchguid", "\"S-", "SW"},
    {NodeKind::kRouter, "Rt", "rtguid", "\"R-", "RT"},
}};

// Starts a comment in which FormatDump keeps what the format has no field for. The number is the
// version of these notes.
inline constexpr std::string_view kNote = "mapperd-1";

// Each takes one field. A LID that means "unassigned" gives 0, and an unknown width or speed stays
// unknown.
bool TakeKind(Fields& fields, std::string_view KindSpelling::* spelling, NodeKind& kind);
bool TakeGuid(Fields& fields, Guid& guid);
bool TakeLid(Fields& fields, Lid& lid);
bool TakeRate(Fields& fields, Port& port);

// A cable, as one of its ends sees it: that end, then the other.
using CableFrom = std::pair<PortId, PortId>;

// One end of a cable, and what its line says of the other end.
struct CableEnd {
  int line = 0;
  unsigned number = 0;
  Port port;  // With `peer`.
  NodeKind peer_kind = NodeKind::kAdapter;
  Guid peer_port_guid{};  // Zero if the line has none; likewise the LID.
  Lid peer_lid{};
  std::string peer_name;  // Set if a node-name map may have been applied to it.
};

class Records {
 public:
  explicit Records(std::string_view file) : file_(file) {}

  bool empty() const { return nodes_.empty(); }

  // Starts the record of a node, whose `ports` holds port 0 alone. A node may have several records
  // if they agree. Records with one GUID and no cable in common are of two nodes: twins.
  absl::Status AddNode(int line, Node node, unsigned ports);
  // Adds to the record that was started last.
  absl::Status AddCable(CableEnd end);
  // Checks that the two ends of each cable agree, and leaves out what repeats a GUID.
  absl::StatusOr<Dump> Finish() &&;

 private:
  // What a CableEnd leaves to be checked once all nodes are known.
  struct Claim {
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
  absl::Status Check(const Claim& claim) const;
  std::vector<Duplicate> RemoveDuplicates();

  std::string_view file_;
  std::vector<Node> nodes_;  // The last may repeat an earlier one, until its record is closed.
  std::vector<int> lines_;   // Where each node's record starts.
  absl::flat_hash_map<Guid, std::uint32_t> index_;       // Of twins, the first.
  absl::flat_hash_map<CableFrom, std::uint32_t> twins_;  // The others, by each of their cables.
  std::vector<std::pair<CableFrom, std::string>> peer_names_;  // By the named node's end.
  std::vector<Claim> claims_;
  std::size_t ports_ = 0;
};

}  // namespace mapperd
