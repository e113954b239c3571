// OpenSM as the plug-in sees it. subnet.cc is the only file that includes OpenSM's headers, which
// are not clean C++.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/fabric/path_rules.h"
#include "core/fabric/paths.h"
#include "mapperd/opensm/protocol/address.h"

struct osm_opensm;
struct osm_switch;

namespace mapperd::opensm {

// Valid while the lock is held. The tables are indexed by LID, in whole blocks, and are empty
// until OpenSM has first prepared to route the switch.
struct Switch {
  Guid node{};
  std::span<PortNum> wanted;    // What OpenSM writes at its next sweep, and the SA reports.
  std::span<PortNum> answered;  // What the switch last said. Zeros while a block is on its way.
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
  void Log(const std::string& text) const;
  void Warn(const std::string& text) const;  // To the system log too.
  bool IsQuiet() const;                      // Every request has been answered or given up.
  bool IsLeaving() const;                    // OpenSM is shutting down, and taking its state apart.
  void StartSweep();

  // These need the lock.
  Guid port() const;
  bool IsMaster() const;
  bool IsFirstEngine() const;  // Whether routing_engine names ours before any other.
  // Switches off the settings that would put other routes in place of ours, and names them. Only
  // the first call finds any.
  std::vector<std::string> OverrideSettings();

  std::vector<Switch> Switches() const;
  std::vector<Address> PresentAddresses() const;
  PathRules Rules() const;  // As the SA applies them, for the present ports of adapters.
  std::vector<Address> ReservedAddresses() const;  // From guid2lid, so absent ports' too.
  // Those that this sweep is about to give the ports that it found, unless one is new to guid2lid.
  std::optional<std::vector<Address>> ComingAddresses() const;
  // Adds to guid2lid those of `addresses` that conflict with nothing, in a way that lasts through
  // the change from standby to master.
  void Reserve(std::span<const Address> addresses);

  void AllocateTables();  // For the switches whose tables end below their LinearFDBTop.
  // Each sends one request, by OpenSM's own route unless `route` is given.
  void ReadBlock(const Switch& target, int block, const DirectedRoute* route);
  void WriteBlock(const Switch& target, int block, const DirectedRoute* route);
  // Keeps OpenSM from rewriting a whole table because one of the switch's ports changed. Returns
  // whether it must all the same: the switch may have rebooted, or OpenSM has just become master.
  bool SpareRewrite(const Switch& target);
  // Fills the hop tables exactly as OpenSM would, only faster. False if it must do so itself.
  bool FillHops();
  // Whether the switches and their cables are as they were when FillHops last succeeded.
  bool HopsStillHold() const;
  // OpenSM's cache lets a sweep keep the tables and the hop tables, which it otherwise wipes. It is
  // always on, so each sweep that needs the engine must say so.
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

// What OpenSM calls. All but OnTrap come from its sweeping thread.
class Hooks {
 public:
  virtual ~Hooks() = default;
  virtual void OnTrap(Guid port) = 0;  // A switch's link changed state. May hold the lock.
  virtual void OnSweepStart() = 0;
  virtual void OnDiscovered() = 0;  // No LID has been assigned yet in this sweep.
  virtual bool FillTables() = 0;    // Holds the lock. False if there is nothing to fill them with.
  virtual void OnTablesWritten() = 0;  // No new link has been made Active yet.
  virtual void OnSweepEnd() = 0;
  virtual void OnStateChange() = 0;
};

// Defined by the plug-in. `subnet` outlives the hooks.
std::unique_ptr<Hooks> MakeHooks(Subnet& subnet);

}  // namespace mapperd::opensm
