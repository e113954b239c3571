// A fabric and a clock in memory, under the real prober. It stands in for what ibsim cannot show:
// ibsim answers once and in order, has no duplicate GUIDs, cannot change at a chosen probe, and
// cannot be timed exactly.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "mapperd/discovery/prober.h"
#include "mapperd/discovery/smp.h"

namespace mapperd::test {

struct Probe {
  Attribute attribute{};
  std::uint32_t modifier = 0;     // Without kAsksForExtendedSpeeds.
  std::optional<PortId> reached;  // The node and the port it came in by, unless it was lost.
  bool asks_for_extended_speeds = false;
};

struct FakeFabric {
  static constexpr std::chrono::microseconds kRoundTrip{100};

  // The prober sits at the fabric's first host.
  explicit FakeFabric(Fabric initial);

  // The test fails if the prober sends any SMP but a directed-route Get. The fake must outlive the
  // prober.
  Prober NewProber(const ProbeOptions& options = {}, Interrupted has_urgent_work = {});
  // What a faultless discovery would find now.
  Fabric Truth() const;

  Guid Named(std::string_view description) const;
  PortId Port(std::string_view description, int number) const;
  void Edit(Guid node, const std::function<void(Node&)>& change);
  // A node that loses its last cable stays in `fabric`, so that it can come back.
  void Unplug(PortId port);
  void UnplugAll(Guid node);
  void Plug(PortId a, PortId b, PortState state = PortState::kActive);
  void SetManagers(std::vector<SubnetManager> managers);

  Fabric fabric;
  PortId origin;
  std::map<Guid, std::vector<PortNum>> tables;
  std::set<Guid> port_state_change;
  std::uint64_t m_key = 0;
  std::map<Guid, std::uint64_t> own_m_keys;  // Of the nodes that have another key than `m_key`.
  int response_time_value = 0;               // Of every end port.
  std::vector<std::uint16_t> partition_keys = {0xffff};  // Of every port.

  std::map<PortId, double> loss;          // The share of round trips lost on the port's cable.
  std::set<Guid> hung;                    // Nodes that pass packets on, but answer none.
  std::map<Guid, Clock::duration> delay;  // How late each node's replies are.
  // These nodes serve one probe at a time, and take this long for each.
  std::map<Guid, Clock::duration> service_time;
  std::map<Guid, Clock::time_point> stalled_until;  // The node serves its queue only then.
  std::map<Guid, Clock::time_point> busy_until;     // The node answers BUSY until then.
  std::map<Guid, Guid> poses_as;                    // Nodes that give another's GUID.
  int copies = 1;                                   // How many times each reply is delivered.
  absl::Status port_failure;                        // What sending returns.
  // Sees each answer before it leaves, and drops it by returning false.
  std::function<bool(const Probe&, Payload&)> tamper;

  std::set<Guid> lacks_adaptive;  // Switches that refuse the adaptive routing attribute.
  // Receives each LID-routed MAD. A test answers by adding to `inbox`.
  std::function<absl::Status(const Datagram&, const MadAddress&)> send_by_lid;
  std::deque<MadTransport::ReceivedMad> inbox;

  Clock::time_point now;
  std::mt19937 random{1};
  std::vector<Probe> probes;
  // The most SMPs that were ever neither answered nor timed out: in all, and of those that reached
  // each node.
  std::size_t most_unanswered = 0;
  std::map<Guid, std::size_t> most_unanswered_at;
};

}  // namespace mapperd::test
