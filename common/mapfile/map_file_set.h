// An edition is one map as the files that every node keeps. The coordinator prints it once; other
// nodes patch bytes and check a digest, and need not understand what they hold.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/fabric/cluster_ids.h"
#include "core/fabric/host_report.h"
#include "core/fabric/map.h"

namespace mapperd {

// Immutable, and holds next to no memory. Any thread may call it, for as long as it has the
// pointer.
class MapFileSet {
 public:
  virtual ~MapFileSet() = default;

  virtual const Digest& digest() const = 0;
  // The whole map, equal to the one that was printed.
  virtual absl::StatusOr<Map> ReadMap() const = 0;
  // A patch that makes this edition from nothing.
  virtual absl::StatusOr<std::string> Whole() const = 0;
  // What it says of a port, if it has it. One that is only remembered is kDown. Takes microseconds.
  virtual std::optional<PortObservation> FindPort(Guid port) const = 0;
};

}  // namespace mapperd
