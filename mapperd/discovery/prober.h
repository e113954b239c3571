// The entry point of mapperd/discovery: reads a live fabric with Get requests, and never writes to
// it. It clears no counter and no PortStateChange bit. SMPs go by directed routes, so only counters
// and notices need LIDs and a subnet manager (SM).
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

// Returns true to cancel a call. It must be cheap: it is called between probes, and at least once
// in every sixteenth of the timeout.
using Interrupted = std::function<bool()>;

struct TableOptions {
  // If not empty, only these LFT blocks are read, and Table::complete refers to them alone. The
  // entries of the other blocks are kNoRoute.
  std::vector<std::uint16_t> blocks;
  Interrupted interrupted;
};

// The fabrics that a prober returns hold only what is present. Each `seen` argument is the latest
// fabric that it returned.
//
// One missing answer does not remove anything from the fabric. A known cable is removed when a port
// at either end is Down, or has fallen back to Init and its peer does not answer. A switch is
// removed when it answers on no route. Anything else that does not answer keeps its last values.
//
// If the local link is down, or nothing answers on it, the result is Unavailable and never an empty
// fabric. An interrupted call returns Cancelled. Use a prober from one thread.
class Prober {
 public:
  Prober(std::unique_ptr<MadTransport> transport, const ProbeOptions& options);
  ~Prober();

  Guid origin() const;  // The GUID of the local port.
  std::uint64_t probes_sent() const;
  // The duplicate GUIDs last seen. Of two nodes with one GUID, the node known first stays in the
  // fabric.
  std::vector<Duplicate> duplicates() const;

  // Discovers the whole fabric. `known` only supplies the values of nodes that are slow to answer.
  absl::StatusOr<Fabric> Discover(const Fabric& known = {}, const Interrupted& interrupted = {});

  // Reads the ports of `switches`, follows every change found there, and returns the updated
  // fabric. Costs two probes for each of those ports. Switches that `seen` lacks are ignored.
  absl::StatusOr<Fabric> Refresh(const Fabric& seen, std::span<const Guid> switches);

  // Reads the link, LIDs, description and SM of these end ports again, and returns the updated
  // fabric.
  absl::StatusOr<Fabric> RefreshEndPorts(const Fabric& seen, std::span<const Guid> ports);

  // Queries the known SMs, and the SM that the local port names as its master. A new standby is
  // found only by Audit() or RefreshEndPorts(). An SM that has never answered is kNotActive.
  absl::StatusOr<std::vector<SubnetManager>> ReadManagers(const Fabric& seen);

  // Returns those of `switches` that differ from `seen`, to be passed to Refresh(). A switch costs
  // one probe while its PortStateChange bit is clear, and as much as in Refresh() while the bit is
  // set. The SM clears the bit in its next sweep, so Poll() can miss a change. With no SM, the bit
  // stays set.
  absl::StatusOr<std::vector<Guid>> Poll(const Fabric& seen, std::span<const Guid> switches);

  // Like Poll(), but compares the state of every link, at one probe for each. It therefore finds
  // changes whose PortStateChange a sweep has cleared. It misses a cable that was moved between two
  // ports that are both still in use.
  absl::StatusOr<std::vector<Guid>> Scan(const Fabric& seen, std::span<const Guid> switches);

  // Like Poll(), but compares every attribute of the switches and their adapters, at up to four
  // probes for each port. For a switch that it returns, the next Refresh() reads every attribute
  // too.
  absl::StatusOr<std::vector<Guid>> Audit(const Fabric& seen, std::span<const Guid> switches,
                                          const Interrupted& interrupted = {});

  // Returns the LFT of each of `switches`, in the same order, up to its LinearFDBTop. A table is
  // incomplete if any part could not be read, for whatever reason.
  std::vector<Table> ReadTables(const Fabric& seen, std::span<const Guid> switches,
                                const TableOptions& options = {});

  // Returns the ActCount of the master SM in `seen`, if that SM answers. Costs one probe.
  absl::StatusOr<std::optional<std::uint32_t>> ReadActivity(const Fabric& seen);

  // Reads each port's counters with one attempt. `take` gets null for a port that did not answer.
  // Returns PermissionDenied, and queries no port, if the local port is not a full member of the
  // default partition. That check costs one probe, even with no queries.
  absl::Status ReadCounters(
      std::span<const CounterQuery> queries,
      const std::function<void(const CounterQuery&, const PortCounters*)>& take,
      const Interrupted& interrupted = {});

  // Subscribes to every Notice::Kind at the subnet administrator (SA) that the local port names.
  // Subscribing again is harmless. An error's message completes "there are no notices, as ...":
  //   Unavailable        there is no SA, or it does not answer
  //   PermissionDenied   the SA refuses
  //   AlreadyExists      another program receives this port's notices
  absl::Status Subscribe();
  void Unsubscribe();  // Does nothing unless Subscribe() has tried to reach an SA.
  // Returns the notices received since the last call. The SA waits well under a second for each
  // Report to be acknowledged. Any call of the prober acknowledges the Reports that it receives.
  absl::StatusOr<std::set<Notice>> TakeNotices();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mapperd
