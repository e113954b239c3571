// The multicast manager of the modelled OpenSM, with the real plug-in's multicast logic inside.
// There is one group for each tree, and every host that OpenSM knows is a member of each.
#pragma once

#include "mapperd/opensm/logic/multicast.h"
#include "tests/unit/storm/hardware.h"

namespace mapperd::storm {

class OpenSmModel;

class MulticastModel final : public opensm::MulticastSubnet {
 public:
  MulticastModel(World& world, Hardware& hardware, OpenSmModel& opensm)
      : world_(world), hardware_(hardware), opensm_(opensm) {}

  opensm::MulticastSteps& steps() { return logic_; }
  void ForgetDroppedSwitches();
  void WriteAllGroups();  // As each heavy sweep does, between the LFTs and the links.

  Clock::time_point Now() const override { return world_.now(); }
  void Warn(const std::string& text) const override { world_.Log("  plug-in: " + text); }
  std::vector<Guid> Switches() const override;
  Map Cabling() const override;
  std::vector<PortId> MembersOf(Lid mlid) const override;
  void ClearGroup(Lid mlid, Guid node) override;
  void AddPort(Lid mlid, PortId port) override;
  bool WriteBlock(opensm::MftBlock block, const DirectedRoute* route) override;
  bool IsAboveTop(opensm::MftBlock) const override { return false; }
  void RequestMftUpdate() override {}
  // Runs the rest of the world meanwhile, as OpenSM's other threads would. No new fault comes then.
  std::set<opensm::MftBlock> Await(std::set<opensm::MftBlock> blocks,
                                   std::chrono::milliseconds timeout) override;

 private:
  void Send(Guid node, const DirectedRoute* route, int number);

  World& world_;
  Hardware& hardware_;
  OpenSmModel& opensm_;
  std::map<Guid, Mft> copies_;  // OpenSM's, for the switches that have been in one of its groups.
  std::map<Guid, int> unconfirmed_;  // The number of the plug-in's last write, until its answer.
  int writes_ = 0;
  opensm::Multicast logic_{*this};
};

}  // namespace mapperd::storm
