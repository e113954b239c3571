// A test's handle on the model of real switches that stands between every program and ibsim.
// Simulator, Site, Cluster and SiteTest each have a model(). For example:
//
//   model().SetServiceTime(spine, 20ms);
//   model().ResetCounters();
//   Must(sim().Unlink(cable));
//   site().Settle(Without(cable));
//   EXPECT_LE(model().Counters(spine, Program::kDaemon).peak_outstanding, 4U);
//   EXPECT_EQ(model().Counters(Program::kOpenSm).drops, 0U);
//
// Each node serves one management request at a time, and drops those that find its queue full. A
// Set takes effect when it has been served. A request with no answer is sent again and then
// reported as timed out, by the timeout and retries given to umad_send. A later answer is dropped.
// An SMP that a node does not know is answered as unsupported. The SA's Reports reach the daemon.
//
// The test's own instruments (ReadFabric, ReadTables, Meddle, Traffic and Jobs) see rewritten
// answers, but are never delayed, dropped or counted here. Simulator::Error does affect them.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <vector>

#include "common/base/descriptor.h"
#include "core/fabric/fabric.h"
#include "tools/sim/model/control.h"

namespace mapperd::test {

// Stands for every node wherever a method takes a node's GUID.
inline constexpr Guid kEveryNode{};

// Every change has taken effect when its call returns. A node keeps its settings through
// Simulator::Clear and SetGuid. Use it from one thread. Whatever goes wrong throws.
class FabricModel {
 public:
  // `folder` is ibsim's working folder.
  FabricModel(const std::filesystem::path& folder, const Fabric& fabric);

  // Timing. The defaults are kDefaultServiceTime, or $MAPPERD_SERVICE_MS, and kDefaultQueueLength.
  void SetServiceTime(Guid node, std::chrono::microseconds time);
  std::chrono::microseconds usual_service_time() const { return defaults_.service_time; }
  void SetQueueLength(Guid node, int requests);  // Counts the one that is being served.
  // The node serves nothing for `time`, or until Resume. Its links stay up and carry traffic.
  void Stall(Guid node, std::chrono::microseconds time = std::chrono::hours(24));
  void Resume(Guid node);
  // Directed-route requests that only cross this switch wait in its queue too. Off by default.
  void SetQueuesInTransit(Guid node, bool queues);

  // Loses this share of the requests for the node, and of directed-route requests that cross it.
  void SetLoss(Guid node, int percent);
  void SetBusy(Guid node, int percent);  // Answers this share with BUSY, without acting on them.
  // For example, AddFault(leaf, {.attribute = kLftAttribute, .method = Method::kGet}).
  void AddFault(Guid node, const RequestFault& fault);
  void ClearFaults(Guid node);  // Those of AddFault, SetLoss and SetBusy.

  // Protects a port at level 2: an SMP with another key is dropped and counted. Zero lifts that. A
  // switch's key is that of its port 0. Keys that a subnet manager sets work likewise.
  void SetMKey(PortId port, std::uint64_t key);
  void SetMKey(std::uint64_t key);  // On every port.

  void SetAdaptiveRouting(Guid node, AdaptiveRouting state);
  bool RoutesAdaptively(Guid node);  // Now, which an LFT Set may have changed.

  // Rewritten answers. A later rewrite of the same field replaces the earlier one.
  void SetDeviceId(Guid node, std::uint16_t id);  // Quantum-2 is 0xd2f2.
  void SetNdr(Guid node);                         // Every port of the node reports NDR.
  void SetMtu(Guid node, int bytes);              // MTUCap and NeighborMTU of every port.
  void SetMtu(PortId port, int bytes);
  // Also sets the bit of CapabilityMask that announces it. See kVirtualizationSupported.
  void SetCapabilityMask2(Guid node, std::uint16_t mask);
  void SetRespTimeValue(Guid node, int value);  // By default 19 on switches and 16 on adapters.
  // PortInfo has no extended speeds unless bit 31 of the attribute modifier is set.
  void HideExtendedSpeedsWithoutBit31(Guid node);
  void AddRewrite(Guid node, const AnswerRewrite& rewrite);  // Any other field.
  void ClearRewrites(Guid node);

  // Sends trap 128, 129, 130 or 131 about a switch's port, or trap 144 about an adapter's, to the
  // subnet manager that configured it.
  void SendTrap(PortId port, int number);
  void SetTrapsLost(bool lost);    // The traps that ibsim raises for links that go down or up.
  void SetReportsLost(bool lost);  // The SA's Reports to subscribers.

  // Since the start or ResetCounters. A port's VL15Dropped also counts the drops.
  RequestCounters Counters(Program program = Program::kAll);  // Over all nodes.
  RequestCounters Counters(Guid node, Program program = Program::kAll);
  void ResetCounters();  // The peaks start again from what is outstanding.

 private:
  friend class Simulator;

  void ResetPorts(Guid node);   // As a reboot does.
  void EraseTables(Guid node);  // Before the switch serves its next directed-route request.
  void AddGuid(Guid node, Guid new_guid);

  Guid FirstGuid(Guid node) const;
  std::vector<Guid> Each(Guid node) const;
  void Change(Guid node, const std::function<void(NodeSettings&)>& edit);
  void CallForEach(Guid node, ControlRequest request);
  ControlReply Call(const ControlRequest& request);

  Descriptor socket_;
  NodeSettings defaults_;
  std::map<Guid, NodeSettings> settings_;  // Of the nodes that have had a change, by first GUID.
  std::map<Guid, Guid> first_guids_;       // For every GUID that a node has had.
  std::vector<PortId> end_ports_;
};

}  // namespace mapperd::test
