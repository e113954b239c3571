// One run of a modelled OpenSM, with the real plug-in's logic inside. Its heavy and local sweeps
// take the steps of OpenSM 3.3.23 that mapperd/opensm/logic/plugin.h lists.
#pragma once

#include <set>

#include "mapperd/opensm/logic/plugin.h"
#include "tests/unit/storm/multicast_model.h"
#include "tests/unit/storm/socket.h"

namespace mapperd::storm {

// OpenSM's guid2lid file, which survives a restart.
struct LidFile {
  std::map<Guid, Lid> lids;
  int last = 0;
  int stride = 1;  // Gaps between the LIDs give a small fabric several LFT blocks.
};

class OpenSmModel final : public opensm::Subnet {
 public:
  using Connect = std::function<std::shared_ptr<Socket>()>;  // Returns null if no daemon runs.

  OpenSmModel(World& world, Hardware& hardware, LidFile& lid_file, Connect connect);
  ~OpenSmModel() override;  // As by kill -9: SMPs that have left may still land.

  void OnTrap(Slot from);
  bool is_idle() const {
    return !is_sweeping_ && !is_sweep_due_ && !has_error_ && in_flight_ == 0 &&
           !plugin_->IsLocalSweepDue();
  }
  const Fabric& found() const { return *found_; }
  // `serve` runs at the switch at the route's end, and `on_answer` runs if its answer arrives.
  void SendSmp(Guid node, const DirectedRoute* route, bool is_set, std::function<Block(Slot)> serve,
               std::function<void(const Block&)> on_answer);

  Clock::time_point Now() const override { return world_.now(); }
  void Log(const std::string& text) const override { world_.Log("  plug-in: " + text); }
  void Warn(const std::string& text) const override { Log(text); }
  Guid port() const override { return hardware_.port(hardware_.head()).guid; }
  bool IsMaster() const override { return is_master_; }
  bool HasFoundOtherMaster() const override { return false; }
  bool IsExiting() const override { return false; }
  bool IsFirstEngine() const override { return true; }
  std::vector<std::string> OverrideSettings() override { return {}; }
  void StartSweep() override;
  bool IsSweepDue() const override { return is_sweep_due_; }
  void StartLightSweep() override;
  bool NeedsHeavySweep() const override { return has_error_ || rewrites_all_; }
  bool SuppressSweepsOnTraps(bool is_wanted) override { return suppresses_sweeps_ = is_wanted; }

  std::vector<opensm::Switch> Switches() const override;
  std::optional<opensm::Switch> FindSwitch(Guid node) const override;
  std::vector<opensm::SwitchLink> Links() const override;
  std::vector<PortId> PortsWithSilentPeers() const override { return {}; }
  std::vector<PortId> UnhealthyPorts() const override { return {}; }
  void KeepPortStates(std::span<const PortId> ports) override;

  std::vector<opensm::Address> PresentAddresses() const override;
  std::vector<opensm::Address> ReservedAddresses() const override;
  std::optional<std::vector<opensm::Address>> ComingAddresses() const override;
  void Reserve(std::span<const opensm::Address>) override {}  // The file is never lost.
  PathRules Rules() const override { return {}; }

  void AllocateTables(Guid node) override;
  void ReadBlock(Guid node, int block, const DirectedRoute* route) override;
  void WriteBlock(Guid node, int block, const DirectedRoute* route) override;
  bool HasBlocksInFlight() override { return in_flight_ > 0; }
  Clock::duration SmpLifetime() const override;
  void AvoidRewrite(Guid node) override;
  bool AreHopsCurrent() const override { return hops_ == Cabling(); }
  void RequireEngine() override { is_cache_valid_ = false; }

 private:
  struct KnownSwitch {
    std::vector<PortNum> wanted;
    std::vector<PortNum> answered;
    opensm::Switch facts;  // Without the two LFTs.
    DirectedRoute route;
    Instant last_arrival;  // A switch serves its SMPs in order.
  };
  using Step = void (OpenSmModel::*)();

  // The heavy sweep, in order.
  void BeginSweep();
  void BeginDiscovery();
  void ReadFabric();
  void EndDiscovery();
  void AssignLids();
  void WriteTables();
  void EndRouting();
  void WriteGroups();
  void ActivateLinks();
  void EndSweep();

  // A local sweep, which goes on with EndDiscovery().
  void BeginLocalSweep();
  void ReadChangedSwitches();
  void GiveUpLocalSweep();

  void NoteDiscovery();
  void Then(Step step, Duration at_most);
  void Wait(Step step, bool for_answers);  // Until the plug-in lets the sweep go on.
  void PollPlugin();
  void RunTimer();
  void RunSweepTimer();
  void LightSweep();
  void ConnectToDaemon();

  void OnBlock(Guid node, int number, const Block& block);
  bool Leads(const DirectedRoute& route, Guid node) const;
  bool CanReach(Guid node) const { return Leads(switches_.at(node).route, node); }
  bool IsRead(const EndPort& end) const { return read_.contains(found_->switches()[*end.row]); }
  std::vector<std::pair<PortId, PortId>> Cabling() const;
  static void Grow(KnownSwitch& known, int top);

  World& world_;
  Hardware& hardware_;
  LidFile& lid_file_;
  const Connect connect_;
  Timers timers_;
  std::shared_ptr<Socket> socket_;

  bool is_master_ = false;
  bool is_sweeping_ = false;
  bool is_local_ = false;  // Of the present or the last sweep.
  bool is_sweep_due_ = false;
  bool is_light_sweep_due_ = false;
  bool suppresses_sweeps_ = false;
  bool has_error_ = false;    // subnet_initialization_error: a Set has timed out.
  bool rewrites_all_ = true;  // The subnet's need_update.
  bool is_cache_valid_ = false;
  Step waiting_ = nullptr;
  bool waits_for_answers_ = false;
  bool is_poll_pending_ = false;
  int in_flight_ = 0;

  std::shared_ptr<const Fabric> found_ = std::make_shared<const Fabric>();  // By this sweep.
  mutable std::map<Guid, KnownSwitch> switches_;  // The plug-in writes to their LFTs.
  std::set<Guid> read_;                           // The switches that this sweep has read.
  std::map<Guid, Lid> ports_;
  std::optional<std::vector<std::pair<PortId, PortId>>> hops_;
  std::set<PortId> kept_;

  MulticastModel multicast_{world_, hardware_, *this};
  std::unique_ptr<opensm::Plugin> plugin_;
};

}  // namespace mapperd::storm
