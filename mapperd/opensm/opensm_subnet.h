// The Subnet of the real OpenSM. Every call needs OpenSM's lock, unless it says otherwise.
#pragma once

#include <atomic>

#include "mapperd/opensm/hop_tables.h"
#include "mapperd/opensm/logic/subnet.h"

struct osm_opensm;

namespace mapperd::opensm {

class OpenSmSubnet final : public Subnet {
 public:
  explicit OpenSmSubnet(osm_opensm* opensm) : opensm_(opensm), hops_(opensm) {}

  // OpenSM's own lock, taken exclusively.
  void lock();
  void unlock();
  bool IsQuiet() const;         // No SMP is outstanding. Needs no lock.
  void WaitUntilQuiet() const;  // Or until OpenSM exits. The lock must not be held.
  void OnGroupBuild();          // OpenSM is about to build a multicast group.

  // Between these two calls, OpenSM starts no sweep of its own.
  void BlockSweeps();
  void UnblockSweeps();
  bool suppresses_sweeps_on_traps() const { return suppresses_sweeps_on_traps_; }
  bool blocks_sweeps() const { return blocked_since_.has_value(); }

  // Where the sweep is. Routing lasts from the end of the discovery until the LFTs are written.
  void OnSweepStart();
  void OnRoutingStart() { is_routing_ = true; }
  void OnRoutingEnd();
  void OnLinkSetupStart();  // KeepPortStates() takes effect here.
  void OnSweepEnd() { RestorePortStates(); }

  bool FillHops() { return hops_.Fill(); }
  // For a routing that fails although the switches hold our routes. Multicast then stays ours.
  void KeepEngineAfterFailure();

  Clock::time_point Now() const override { return Clock::now(); }
  // These four need no lock.
  void Log(const std::string& text) const override;
  void Warn(const std::string& text) const override;
  bool IsMaster() const override;
  bool IsExiting() const override;

  Guid port() const override;
  bool HasFoundOtherMaster() const override;
  bool IsFirstEngine() const override;
  std::vector<std::string> OverrideSettings() override;
  void StartSweep() override;
  void StartLightSweep() override;
  bool IsSweepDue() const override;
  bool NeedsHeavySweep() const override;
  bool SuppressSweepsOnTraps(bool is_wanted) override;

  std::vector<Switch> Switches() const override;
  std::optional<Switch> FindSwitch(Guid node) const override;
  std::vector<SwitchLink> Links() const override;
  std::vector<PortId> PortsWithSilentPeers() const override;
  std::vector<PortId> UnhealthyPorts() const override;
  void KeepPortStates(std::span<const PortId> ports) override;

  std::vector<Address> PresentAddresses() const override;
  std::vector<Address> ReservedAddresses() const override;
  std::optional<std::vector<Address>> ComingAddresses() const override;
  void Reserve(std::span<const Address> addresses) override;
  PathRules Rules() const override;

  void AllocateTables(Guid node) override;
  void ReadBlock(Guid node, int block, const DirectedRoute* route) override;
  void WriteBlock(Guid node, int block, const DirectedRoute* route) override;
  bool HasBlocksInFlight() override;
  Clock::duration SmpLifetime() const override;
  void AvoidRewrite(Guid node) override;

  bool AreHopsCurrent() const override { return hops_.AreCurrent(); }
  void RequireEngine() override;

 private:
  void OnBlockPosted();
  bool HasQueuedBlocks();
  void RestorePortStates();

  osm_opensm* opensm_;
  HopTables hops_;
  bool has_overridden_ = false;
  bool forced_honor_guid2lid_ = false;
  bool is_routing_ = false;
  std::optional<Clock::time_point> blocked_since_;
  Clock::duration blocked_time_{};
  std::atomic<std::uint64_t> quiet_moments_ = 0;
  bool suppresses_sweeps_on_traps_ = false;
  bool has_cleared_need_update_ = false;
  bool has_block_at_back_ = false;     // Of OpenSM's queue, since that queue was last empty.
  Clock::time_point block_queued_at_;  // The last time that a block may have been in that queue.
  std::vector<PortId> kept_ports_;
  std::vector<std::pair<PortId, std::uint8_t>> hidden_states_;
};

}  // namespace mapperd::opensm
