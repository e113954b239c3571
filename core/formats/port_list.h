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
  // True for a line of this form, even a damaged one.
  static bool Resembles(std::string_view text);

  bool empty() const { return entries_.empty(); }
  absl::Status Read(const Line& line);
  absl::StatusOr<Dump> Finish(std::string_view file) const;

 private:
  struct Entry {
    PortId id;  // By the port's GUID, as is `end.port.peer`.
    NodeKind kind = NodeKind::kAdapter;
    CableEnd end;
    std::string names;     // "this end' - 'the other end", or this end's alone if it has no cable.
    std::size_t twin = 0;  // Tells apart the adapters' ports that have one id and different cables.
  };

  // The entry of this end of the cable, else the first of this port, else null.
  const Entry* Find(const CableFrom& cable) const;
  std::string_view DescriptionOf(const Entry& entry) const;

  std::deque<Entry> entries_;
  absl::flat_hash_map<PortId, const Entry*> index_;
  absl::flat_hash_map<CableFrom, const Entry*> twins_;
};

}  // namespace mapperd
