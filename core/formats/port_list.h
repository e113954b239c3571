// Reads the form of dump that `ibnetdiscover -p` writes: one line for each port.
#pragma once

#include <deque>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/formats/dump_records.h"

namespace mapperd {

class PortList {
 public:
  // Whether the line looks like this form, even if it is damaged.
  static bool Resembles(std::string_view text);

  bool empty() const { return entries_.empty(); }
  absl::Status Read(const Line& line);
  absl::StatusOr<Dump> Finish(std::string_view file) const;

 private:
  struct Entry {
    PortId id;  // Holds the port GUID in place of a node GUID, as does `end.port.peer`.
    NodeKind kind = NodeKind::kAdapter;
    CableEnd end;
    // Both descriptions, as "this end' - 'the other end". Only this end's if there is no cable.
    std::string names;
    // Tells apart adapter ports that have the same `id` but different cables.
    std::size_t duplicate_index = 0;
  };

  // The entry for this end of the cable, or else the first entry for this port, or else null.
  const Entry* Find(const CableFrom& cable) const;
  std::string_view DescriptionOf(const Entry& entry) const;

  std::deque<Entry> entries_;
  absl::flat_hash_map<PortId, const Entry*> index_;
  absl::flat_hash_map<CableFrom, const Entry*> duplicates_;
};

}  // namespace mapperd
