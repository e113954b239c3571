// The plug-in's interface to OpenSM. subnet.cc is the only file that includes OpenSM's headers,
// which are not valid C++.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/fabric/path_rules.h"
#include "mapperd/opensm/protocol/address.h"

struct osm_opensm;
struct osm_switch;

namespace mapperd::opensm {

// OpenSM's state of one switch, valid while OpenSM's lock is held. Both LFTs are indexed by LID and
// hold whole blocks. They are empty until OpenSM has first prepared to route the switch.
struct Switch {
  Guid node{};
  std::span<PortNum> wanted;    // new_lft: what the next sweep writes, and the SA reports.
  std::span<PortNum> answered;  // lft: the switch's last answers. A block in flight is zeros.
  int top = 0;                  // Its LinearFDBTop, if this sweep has found it.
  bool is_active = false;       // It has an Active link, so it has not just rebooted.
  bool changed = false;         // Its PortStateChange was set at this sweep.
  osm_switch* handle = nullptr;
};

class Subnet {
 public:
  explicit Subnet(osm_opensm* opensm) : opensm_(opensm) {}

  // OpenSM's own lock, taken exclusively.
  void lock();
  void unlock();

  // These need no lock.
  bool IsMaster() const;
  void Log(const std::string& text) const;
  void Warn(const std::string& text) const;  // To the system log too.
  bool IsQuiet() const;                      // No SMP is outstanding.
  bool IsExiting() const;                    // OpenSM is freeing its state in order to exit.
  void StartSweep();

  // These need the lock.
  Guid port() const;
  bool IsFirstEngine() const;  // Whether mapperd is first in OpenSM's routing_engine.
  // Turns off the settings that would let other routes replace ours. The first call returns a
  // message for each such setting, and later calls do nothing.
  std::vector<std::string> OverrideSettings();

  std::vector<Switch> Switches() const;
  std::vector<Address> PresentAddresses() const;
  PathRules Rules() const;  // As the SA applies them, for the present ports of adapters.
  std::vector<Address> ReservedAddresses() const;  // From guid2lid, which keeps absent ports too.
  // The LIDs that this sweep is about to assign. Returns nothing if a port is not in guid2lid yet.
  std::optional<std::vector<Address>> ComingAddresses() const;
  // Adds each of `addresses` to guid2lid, unless its port or its LIDs are already in use. The
  // entries survive OpenSM's change from standby to master.
  void Reserve(std::span<const Address> addresses);

  void AllocateTables();  // For the switches whose tables end below their LinearFDBTop.
  // Each sends one SMP, by OpenSM's own directed route if `route` is null.
  void ReadBlock(const Switch& target, int block, const DirectedRoute* route);
  void WriteBlock(const Switch& target, int block, const DirectedRoute* route);
  // Keeps OpenSM from rewriting a whole LFT merely because a port of the switch changed. Returns
  // true if the rewrite is needed anyway: the switch may have rebooted, or OpenSM has just become
  // master.
  bool AvoidRewrite(const Switch& target);
  // Fills the hop tables exactly as OpenSM would, only faster. Returns false if OpenSM must fill
  // them.
  bool FillHops();
  // Whether the switches and their cables are as they were when FillHops last succeeded.
  bool AreHopsCurrent() const;
  // Makes this sweep run the routing engine. The plug-in keeps OpenSM's unicast cache on, so a
  // sweep without this call keeps the LFTs and the hop tables.
  void RequireEngine();

 private:
  // The switches in OpenSM's order, and their ports that lead to other switches.
  struct Cabling {
    std::vector<osm_switch*> switches;
    std::vector<std::uint16_t> lids;
    std::vector<std::vector<std::uint8_t>> ports;
    std::vector<std::vector<std::uint32_t>> neighbours;

    friend bool operator==(const Cabling&, const Cabling&) = default;
  };
  std::optional<Cabling> ReadCabling() const;

  osm_opensm* opensm_;
  std::optional<Cabling> cabling_of_hops_;
  bool has_overridden_ = false;
  bool forced_honor_guid2lid_ = false;
};

// The events that OpenSM reports. All but OnTrap come from its sweeping thread. This is an
// interface so that subnet.cc needs none of protobuf's headers beside OpenSM's.
class Hooks {
 public:
  virtual ~Hooks() = default;
  virtual void OnTrap(Guid port) = 0;  // Trap 128. OpenSM's lock may be held.
  virtual void OnSweepStart() = 0;
  virtual void OnDiscovered() = 0;     // No LID has been assigned yet in this sweep.
  virtual bool FillTables() = 0;       // OpenSM's lock is held. False if there are no routes yet.
  virtual void OnTablesWritten() = 0;  // No new link has been made Active yet.
  virtual void OnSweepEnd() = 0;
  virtual void OnStateChange() = 0;
};

// Defined by the plug-in. `subnet` outlives the hooks.
std::unique_ptr<Hooks> MakeHooks(Subnet& subnet);

}  // namespace mapperd::opensm
