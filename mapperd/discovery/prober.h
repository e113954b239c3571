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
#include "mapperd/discovery/m_keys.h"
#include "mapperd/discovery/silence.h"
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

// A Get for a switch.
struct AttributeQuery {
  Guid node{};
  Attribute attribute{};
  std::uint32_t modifier = 0;
};
// One for each request, in order. Empty if it was unanswered, refused or interrupted.
using Replies = std::vector<std::optional<Payload>>;

// The fabrics that a prober returns hold only what is present. Each `seen` argument is the latest
// fabric that it returned.
//
// One missing answer does not remove anything from the fabric. A known cable is removed when a port
// at either end is Down, or has fallen back to Init and its peer does not answer. A switch that
// answers on no route is removed only if none of its neighbours' links to it is Active. Anything
// else that does not answer keeps its last values.
//
// If the local link is down, or nothing answers on it, the result is Unavailable and never an empty
// fabric. An interrupted call returns Cancelled. Use a prober from one thread.
class Prober {
 public:
  // If `has_urgent_work` is given, a dead or slow node never holds up a repair. A call other than
  // Discover() or ReadTables() then stops waiting for such nodes once it has found a fault, or once
  // `has_urgent_work` returns true. The call returns what it has read, and Resume() reads the rest.
  Prober(std::unique_ptr<MadTransport> transport, const ProbeOptions& options,
         Interrupted has_urgent_work = {});
  ~Prober();

  Guid origin() const;  // The GUID of the local port.
  std::uint64_t probes_sent() const;
  std::uint64_t probes_timed_out() const;
  void SetMKeys(std::shared_ptr<const MKeys> keys);
  // The switches of `seen` that do not answer. No call waits for them. Audit() tries them again.
  const SilentSwitches& SilentSwitchesIn(const Fabric& seen);
  // The duplicate GUIDs last seen. Of two nodes with one GUID, the node known first stays in the
  // fabric.
  std::vector<Duplicate> duplicates() const;

  // Discovers the whole fabric. `known` only supplies the values of nodes that are slow to answer.
  absl::StatusOr<Fabric> Discover(const Fabric& known = {}, const Interrupted& interrupted = {});
  // Like Discover(), but for a `seen` that is up to date except for the latest changes.
  absl::StatusOr<Fabric> RefreshAll(const Fabric& seen);

  // Whether a call has left switches unread, or a silent switch has answered again.
  bool has_unfinished_work() const;
  absl::StatusOr<Fabric> Resume(const Fabric& seen);  // Reads those switches, or all of them.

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

  Replies GetAttributes(const Fabric& seen, std::span<const AttributeQuery> queries,
                        const Interrupted& interrupted = {});
  // Sends each SubnAdmGet once, to the subnet administrator (SA) that the local port names.
  Replies QuerySa(std::span<const Datagram> requests, const Interrupted& interrupted = {});

  // Returns the ActCount of the master SM in `seen`, if that SM answers. Costs one probe.
  absl::StatusOr<std::optional<std::uint32_t>> ReadActivity(const Fabric& seen);

  // Reads each port's counters with one attempt. `take` gets null for a port that did not answer.
  // Returns PermissionDenied if the local port is not a full member of the default partition, or
  // cannot send such queries. The first check costs one probe, even with no queries.
  using TakeCounters = std::function<void(const CounterQuery&, const PortCounters*)>;
  absl::Status ReadCounters(std::span<const CounterQuery> queries, const TakeCounters& take,
                            const Interrupted& interrupted = {});

  // Subscribes to Notice::Kinds(includes_ports), and to no others, at the SA that the local port
  // names. Subscribing again is harmless. An error's message completes "there are no notices, as
  // ...":
  //   Unavailable        there is no SA, or it does not answer
  //   PermissionDenied   the SA refuses
  //   AlreadyExists      another program receives this port's notices
  absl::Status Subscribe(bool includes_ports = true);
  void Unsubscribe();  // Does nothing unless Subscribe() has tried to reach an SA.
  // Any call of the prober acknowledges the SA's Reports that it receives. This starts a thread
  // that does so between calls too.
  void AnswerReportsInBackground();
  bool has_notices() const;
  absl::StatusOr<std::set<Notice>> TakeNotices();  // Those received since the last call.

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mapperd
