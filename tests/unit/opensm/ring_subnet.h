// A model of OpenSM and a ring of switches, in simulated time. Port 1 of each switch leads to the
// next switch's port 2. Port 3 has a host. The hosts' LIDs are far apart, so an LFT has many
// blocks.
#pragma once

#include <deque>
#include <set>

#include "mapperd/opensm/logic/blocks.h"
#include "mapperd/opensm/logic/plugin.h"
#include "proto/opensm.pb.h"

namespace mapperd::opensm {

class RingSubnet final : public Subnet {
 public:
  static constexpr std::size_t kWindow = 4;
  static constexpr std::chrono::milliseconds kTimeout{800};
  static constexpr std::chrono::milliseconds kTick{1};

  struct ModelSwitch {
    std::vector<PortNum> lft;
    int top = 0;
    bool is_found = true;  // By the next sweep.
    bool is_active = true;
    bool changed = false;
    bool link_is_active = true;  // The link to the next switch.
    Clock::duration service_time = kTick;
    Clock::time_point busy_until;  // Far in the future for a switch that is silent.

    int reads = 0;
    int writes = 0;
    Clock::time_point last_written;

    // OpenSM's.
    std::vector<PortNum> wanted;
    std::vector<PortNum> answered;
    bool rewrite = false;
  };

  // The switches start with `routes`, which need a row for each switch and a column for each host.
  explicit RingSubnet(const Routes& routes) : switches(routes.switches.size()) {
    for (std::size_t i = 0; i < switches.size(); ++i) Program(i, routes);
  }

  static Guid SwitchGuid(std::size_t i) { return Guid{0x100 + i}; }
  static Guid HostGuid(std::size_t i) { return Guid{0x1000 + i}; }
  static int LidOf(std::size_t host) { return static_cast<int>(host) * kLidsPerBlock + 1; }
  int top() const { return LidOf(switches.size() - 1); }

  void Program(std::size_t i, const Routes& routes) {
    switches[i].top = top();
    switches[i].lft.assign(switches.size() * kLidsPerBlock, kNoRoute);
    for (std::size_t host = 0; host < switches.size(); ++host) {
      switches[i].lft[LidOf(host)] = (*routes.columns[host])[i];
    }
  }

  void Tick() {
    while (wire_.size() < kWindow && !queue_.empty()) {
      Smp smp = std::move(queue_.front());
      queue_.pop_front();
      ModelSwitch& target = switches[smp.target];
      const Clock::time_point served = std::max(now, target.busy_until) + target.service_time;
      smp.is_answered = served <= now + kTimeout;
      smp.ends = smp.is_answered ? target.busy_until = served : now + kTimeout;
      wire_.push_back(std::move(smp));
    }
    now += kTick;
    for (std::size_t i = 0; i < wire_.size();) {
      if (wire_[i].ends > now) {
        ++i;
        continue;
      }
      const Smp smp = std::move(wire_[i]);
      wire_.erase(wire_.begin() + i);
      if (smp.is_answered) Serve(smp);
    }
    plugin->Poll();
  }

  void Run(Clock::duration time) {
    for (const Clock::time_point end = now + time; now < end;) Tick();
  }

  void StartDiscovery() {
    is_sweep_due = false;
    for (ModelSwitch& target : switches) {
      target.rewrite = target.wanted.empty() || target.changed || !target.is_active;
    }
    plugin->OnDiscovered();
  }

  // Returns false if the sweep ended without routes.
  bool FinishSweep() {
    while (plugin->HoldsSweep()) Tick();
    for (ModelSwitch& target : switches) {
      target.changed = false;
      const std::size_t size = target.is_found ? target.lft.size() : 0;
      target.wanted.assign(size, kNoRoute);
      target.answered.resize(size, kNoRoute);
    }
    if (!plugin->FillTables()) return false;
    for (const Switch& target : Switches()) {
      At(target.node).top = top();
      for (int block = 0; block < BlocksOf(target); ++block) {
        if (!target.rewrite && !Differs(target, block)) continue;
        MarkUnanswered(target, block);
        WriteBlock(target.node, block, nullptr);
      }
    }
    while (HasBlocksInFlight()) Tick();
    plugin->OnTablesWritten();
    while (plugin->HoldsSweep()) Tick();
    for (const SwitchLink& link : Links()) {
      const PortId end = link.first.port == PortNum{1} ? link.first : link.second;
      if (!kept_ports.contains(end)) At(end.node).link_is_active = true;
    }
    plugin->OnSweepEnd();
    return true;
  }

  bool Sweep() {
    plugin->OnSweepStart();
    StartDiscovery();
    return FinishSweep();
  }

  Clock::time_point Now() const override { return now; }
  void Log(const std::string&) const override {}
  void Warn(const std::string&) const override {}
  Guid port() const override { return HostGuid(0); }
  bool IsMaster() const override { return true; }
  bool HasFoundOtherMaster() const override { return has_other_master; }
  bool IsExiting() const override { return false; }
  bool IsFirstEngine() const override { return true; }
  std::vector<std::string> OverrideSettings() override { return {}; }
  void StartSweep() override { is_sweep_due = true; }
  bool IsSweepDue() const override { return is_sweep_due; }
  void StartLightSweep() override { is_light_sweep_due = true; }
  bool NeedsHeavySweep() const override { return has_error; }
  bool SuppressSweepsOnTraps(bool is_wanted) override {
    return suppresses_sweeps = is_wanted && supports_local_sweeps;
  }

  std::vector<Switch> Switches() const override {
    std::vector<Switch> found;
    for (std::size_t i = 0; i < switches.size(); ++i) {
      if (const auto target = FindSwitch(SwitchGuid(i))) found.push_back(*target);
    }
    return found;
  }
  std::optional<Switch> FindSwitch(Guid node) const override {
    ModelSwitch& target = At(node);
    if (!target.is_found) return std::nullopt;
    return Switch{node,           target.wanted, target.answered, target.top, target.is_active,
                  target.changed, target.rewrite};
  }
  std::vector<SwitchLink> Links() const override {
    std::vector<SwitchLink> links;
    for (std::size_t i = 0; i < switches.size(); ++i) {
      const std::size_t next = (i + 1) % switches.size();
      if (!switches[i].is_found || !switches[next].is_found) continue;
      const PortId near{SwitchGuid(i), PortNum{1}};
      const PortId far{SwitchGuid(next), PortNum{2}};
      links.push_back({std::min(near, far), std::max(near, far), switches[i].link_is_active});
    }
    return links;
  }
  std::vector<PortId> PortsWithSilentPeers() const override { return ports_with_silent_peers; }
  std::vector<PortId> UnhealthyPorts() const override { return unhealthy_ports; }
  void KeepPortStates(std::span<const PortId> ports) override {
    kept_ports = {ports.begin(), ports.end()};
  }

  std::vector<Address> PresentAddresses() const override {
    std::vector<Address> addresses = ReservedAddresses();
    std::erase_if(addresses, [&](const Address& address) {
      return !switches[Raw(address.lid) / kLidsPerBlock].is_found;
    });
    return addresses;
  }
  std::vector<Address> ReservedAddresses() const override {
    std::vector<Address> addresses;
    addresses.reserve(switches.size());
    for (std::size_t i = 0; i < switches.size(); ++i) {
      addresses.push_back({HostGuid(i), static_cast<Lid>(LidOf(i))});
    }
    return addresses;
  }
  std::optional<std::vector<Address>> ComingAddresses() const override { return std::nullopt; }
  void Reserve(std::span<const Address>) override {}
  PathRules Rules() const override { return {}; }

  void AllocateTables(Guid node) override {
    ModelSwitch& target = At(node);
    target.wanted.resize(target.lft.size(), kNoRoute);
    target.answered.resize(target.lft.size(), kNoRoute);
  }
  void ReadBlock(Guid node, int block, const DirectedRoute*) override {
    ++At(node).reads;
    queue_.push_back({.target = IndexOf(node), .block = block});
  }
  void WriteBlock(Guid node, int block, const DirectedRoute*) override {
    ++At(node).writes;
    const std::span<PortNum> entries = BlockOf(At(node).wanted, block);
    queue_.push_back({IndexOf(node), block, {entries.begin(), entries.end()}});
  }
  bool HasBlocksInFlight() override { return !queue_.empty() || !wire_.empty(); }
  Clock::duration SmpLifetime() const override { return std::chrono::seconds(1); }
  void AvoidRewrite(Guid node) override { At(node).rewrite = false; }
  bool AreHopsCurrent() const override { return false; }
  void RequireEngine() override {}

  Plugin* plugin = nullptr;
  mutable std::vector<ModelSwitch> switches;  // A Switch lets its holder change OpenSM's tables.
  Clock::time_point now = Clock::time_point() + std::chrono::hours(1);
  bool is_sweep_due = false;
  bool is_light_sweep_due = false;
  bool has_error = false;
  bool has_other_master = false;
  bool supports_local_sweeps = true;
  bool suppresses_sweeps = false;
  std::vector<PortId> ports_with_silent_peers;
  std::vector<PortId> unhealthy_ports;
  std::set<PortId> kept_ports;

 private:
  struct Smp {
    std::size_t target = 0;
    int block = 0;
    std::vector<PortNum> entries;  // Empty for a Get.
    bool is_answered = false;
    Clock::time_point ends;
  };

  static std::size_t IndexOf(Guid node) { return Raw(node) - Raw(SwitchGuid(0)); }
  ModelSwitch& At(Guid node) const { return switches[IndexOf(node)]; }

  void Serve(const Smp& smp) {
    ModelSwitch& target = switches[smp.target];
    const std::span<PortNum> block = BlockOf(target.lft, smp.block);
    std::ranges::copy(smp.entries, block.begin());
    if (!smp.entries.empty()) target.last_written = now;
    std::ranges::copy(block, BlockOf(target.answered, smp.block).begin());
    plugin->OnBlockAnswered(SwitchGuid(smp.target));
  }

  std::deque<Smp> queue_;
  std::vector<Smp> wire_;
};

}  // namespace mapperd::opensm
