// Reads a live fabric with Get requests, and never writes to it. They go by directed routes, so
// only counters and notices need LIDs and a subnet manager.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/fabric.h"
#include "core/fabric/health.h"
#include "core/fabric/routes.h"
#include "mapperd/discovery/gmp.h"
#include "mapperd/discovery/transport.h"

namespace mapperd {

// Asked between probes, and at least every sixteenth of the timeout: it must be cheap.
using Interrupted = std::function<bool()>;

struct TableOptions {
  // If not empty, only these blocks are read, and `complete` speaks of them alone. The entries of
  // the others are kNoRoute.
  std::vector<std::uint16_t> blocks;
  Interrupted interrupted;
};

// The fabrics that it returns hold only what is present, and `seen` is the latest of them.
//
// Silence alone takes little away. A known cable goes when a port at either end is Down, or has
// fallen back to Init with nothing answering behind it. A switch goes when it answers by no route.
// Whatever else does not answer keeps the values that it had.
//
// If the local link is down, or nothing answers on it, the result is Unavailable and never an empty
// fabric. An interrupted call returns Cancelled. Use a prober from one thread.
class Prober {
 public:
  Prober(std::unique_ptr<Transport> transport, const ProbeOptions& options);
  ~Prober();

  Guid origin() const;  // The local port.
  std::uint64_t probes_sent() const;
  std::vector<Duplicate> duplicates() const;  // As last seen. The node that was there first stays.

  // The whole fabric. `known` serves only to keep what is slow to answer.
  absl::StatusOr<Fabric> Discover(const Fabric& known = {}, const Interrupted& interrupted = {});

  // `seen`, after reading the ports of `switches` and following whatever changed there. Costs two
  // probes for each port of those switches. Switches that `seen` lacks are ignored.
  absl::StatusOr<Fabric> Refresh(const Fabric& seen, std::span<const Guid> switches);

  // `seen`, with the link, LIDs, description and subnet manager of these end ports read again.
  absl::StatusOr<Fabric> RefreshEndPorts(const Fabric& seen, std::span<const Guid> ports);

  // Asks the known managers, and the one that the local port names as its master. A new standby
  // is found by Audit or RefreshEndPorts. One that has never answered counts as kNotActive.
  absl::StatusOr<std::vector<SubnetManager>> ReadManagers(const Fabric& seen);

  // Those of `switches` that differ from `seen`, for Refresh. A switch costs one probe while its
  // PortStateChange is clear, and as much as in Refresh while it is set. A subnet manager clears
  // that bit at its next sweep, so Poll can miss a change; with no manager the bit stays set.
  absl::StatusOr<std::vector<Guid>> Poll(const Fabric& seen, std::span<const Guid> switches);

  // Like Poll, but compares the state of each link, at one probe for each, and so finds what a
  // sweep has hidden. It does not see a cable that was moved between two ports that stayed in use.
  absl::StatusOr<std::vector<Guid>> Scan(const Fabric& seen, std::span<const Guid> switches);

  // Like Poll, but compares everything about the switches and their adapters, at up to four probes
  // for each port. The next Refresh of a switch that it returns reads as deeply.
  absl::StatusOr<std::vector<Guid>> Audit(const Fabric& seen, std::span<const Guid> switches,
                                          const Interrupted& interrupted = {});

  // One table for each of `switches`, in their order, up to its LinearFDBTop. What was not read,
  // for whatever reason, leaves a table incomplete.
  std::vector<Table> ReadTables(const Fabric& seen, std::span<const Guid> switches,
                                const TableOptions& options = {});

  // The count that the master of `seen` raises as it works, if it answers. Costs one probe.
  absl::StatusOr<std::optional<std::uint32_t>> ReadActivity(const Fabric& seen);

  // Asks once for each port's counters, and clears none. `take` gets null where none came.
  // PermissionDenied, with nothing asked: the local port is no full member of the default
  // partition. Finding that out costs one probe, even with no queries.
  absl::Status ReadCounters(
      std::span<const CounterQuery> queries,
      const std::function<void(const CounterQuery&, const PortCounters*)>& take,
      const Interrupted& interrupted = {});

  // Asks the administrator that the local port names for every kind of notice. Asking again is
  // harmless. An error completes "there are no notices, as ...":
  //   Unavailable        there is no administrator, or it does not answer
  //   PermissionDenied   it refuses
  //   AlreadyExists      another program takes this port's notices
  absl::Status Subscribe();
  void Unsubscribe();  // Does nothing if there can be no subscription.
  // Those since the last call. Each Report is answered by whichever call meets it, and the
  // administrator waits for that for well under a second.
  absl::StatusOr<std::set<Notice>> TakeNotices();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mapperd
