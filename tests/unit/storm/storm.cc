#include "tests/unit/storm/storm.h"

#include <array>

#include "tests/unit/storm/daemon_model.h"
#include "tests/unit/storm/opensm_model.h"

namespace mapperd::storm {
namespace {

// Covers a light sweep, the longest retry, and hold-downs that have doubled several times.
constexpr Duration kTimeToSettle = 100s;
// A returning host needs one sweep, which the daemon must not hold for its full sweep_hold.
constexpr Duration kTimeForHost = 900ms;

class Storm {
 public:
  Storm(const Shape& shape, std::uint64_t seed, Sweeps sweeps, Plant plant)
      : world_(seed, sweeps, plant),
        hardware_(shape.fabric),
        judge_(world_, hardware_, shape.is_fat_tree),
        hold_down_(world_.OneIn(2) ? 100ms : 1000ms) {
    lid_file_.stride = 1 + world_.Below(1 + 3 * kLidsPerBlock / shape.fabric.end_ports().size());
    hardware_.Listen({.on_lft_changed = std::bind_front(&Judge::OnLftChanged, &judge_),
                      .on_turns_added = [this] { judge_.CheckForLoops(); },
                      .on_trap = std::bind_front(&Storm::SendTrap, this)});
  }

  StormResult Run() && {
    StartDaemon();
    StartOpenSm();
    if (Settle()) judge_.RememberFirstRoutes();
    for (int round = 1 + world_.Below(2); round > 0 && !world_.broken(); --round) {
      lost_traps_ = world_.OneIn(3) ? 50 : 0;
      for (int step = 3 + world_.Below(12); step > 0 && !world_.broken(); --step) {
        DoSomething();
        Pause();
      }
      EndDisturbances();
      if (world_.OneIn(2) && Settle()) RebootHosts();
    }
    Heal();
    return {world_.broken(), world_.log(), world_.counts()};
  }

 private:
  // A fault that lasts until it is mended.
  struct Fault {
    std::string name;
    std::function<void()> mend;
  };

  void Note(const std::string& kind, const std::string& detail = "") {
    world_.Count(kind);
    world_.Log(detail.empty() ? kind : kind + ": " + detail);
  }
  template <typename Item>
  Item Pick(const std::vector<Item>& items) {
    return items[world_.Below(items.size())];
  }

  void DoSomething() {
    if (!faults_.empty() && world_.OneIn(3)) return Mend(world_.Below(faults_.size()));
    constexpr std::array kActions = {
        &Storm::CutCable,   &Storm::CutCable,     &Storm::CutCable,       &Storm::CutCable,
        &Storm::Split,      &Storm::PowerOffHost, &Storm::PowerOffSwitch, &Storm::ReplaceSwitch,
        &Storm::LoseWrites, &Storm::LoseWrites,   &Storm::KillOpenSm,     &Storm::KillDaemon,
        &Storm::HangDisk};
    (this->*kActions[world_.Below(kActions.size())])();
  }

  // The next event comes at once, or in the middle of the writes, or between two waves, or later.
  void Pause() {
    const std::uint64_t blocks = hardware_.blocks_written() + 1 + world_.Below(8);
    const std::uint64_t waves = (daemon_ ? daemon_->waves_sent() : 0) + 1 + world_.Below(3);
    switch (world_.Below(5)) {
      case 0:
        return world_.Run(world_.UpTo(20ms));
      case 1:
        return world_.Run(2s, [&] { return hardware_.blocks_written() >= blocks; });
      case 2:
        return world_.Run(2s, [&] { return daemon_ && daemon_->waves_sent() >= waves; });
      default:
        return world_.Run(world_.UpTo(world_.OneIn(2) ? 300ms : 3000ms));
    }
  }

  // Faults of the fabric.

  void Unplug(const std::string& kind, std::vector<End> cables) {
    std::erase_if(cables, [&](End end) { return hardware_.at(end.slot).unplugged[Raw(end.port)]; });
    if (cables.empty()) return;
    std::string names;
    for (const End cable : cables) {
      names += fmt::format("{}{}-{}", names.empty() ? "" : ", ", hardware_.NameOf(cable),
                           hardware_.NameOf(*hardware_.PeerOf(cable)));
    }
    Note(kind, names);
    hardware_.SetPlugged(cables, false);
    faults_.push_back({names, [this, cables] { hardware_.SetPlugged(cables, true); }});
  }

  void CutCable() { Unplug("cuts", {Pick(hardware_.switch_cables())}); }

  // Cuts off a connected part of up to half of the switches. Both sides keep their power.
  void Split() {
    std::set<Slot> part = {Pick(hardware_.switches())};
    const auto leaves_part = [&](End cable) {
      return part.contains(cable.slot) != part.contains(hardware_.PeerOf(cable)->slot);
    };
    std::vector<End> border;
    for (int more = world_.Below(hardware_.switches().size() / 2);; --more) {
      border.clear();
      std::ranges::copy_if(hardware_.switch_cables(), std::back_inserter(border), leaves_part);
      if (more == 0) break;
      const End cable = Pick(border);
      part.insert({cable.slot, hardware_.PeerOf(cable)->slot});
    }
    Unplug("splits", border);
  }

  // The head and its leaf keep their power, since neither OpenSM nor the daemon works without them.
  void PowerOff(const std::string& kind, Slot slot, bool replaces = false) {
    const End head = hardware_.head();
    if (!hardware_.at(slot).has_power || slot == head.slot ||
        slot == hardware_.PeerOf(head)->slot) {
      return;
    }
    Note(kind, hardware_.NameOf(slot));
    hardware_.SetPower(slot, false);
    if (replaces) hardware_.Replace(slot);
    faults_.push_back({hardware_.NameOf(slot), [this, slot] { hardware_.SetPower(slot, true); }});
  }
  void PowerOffHost() { PowerOff("host reboots", Pick(hardware_.hosts()).slot); }
  void PowerOffSwitch() { PowerOff("switch reboots", Pick(hardware_.switches())); }
  void ReplaceSwitch() { PowerOff("replacements", Pick(hardware_.switches()), /*replaces=*/true); }

  void Mend(std::size_t index) {
    const Fault fault = faults_[index];
    faults_.erase(faults_.begin() + static_cast<std::ptrdiff_t>(index));
    Note("returns", fault.name);
    fault.mend();
  }

  // Disturbances, which end by themselves or with their round.

  void LoseWrites() {
    constexpr std::array<Loss, 4> kLosses = {
        {{.requests = 100}, {.answers = 100}, {30, 30, 0}, {50, 0, 50}}};
    const Slot slot = Pick(hardware_.switches());
    const Loss loss = kLosses[world_.Below(kLosses.size())];
    Note("lossy switches",
         fmt::format("{} loses {}% of requests, {}% of answers, {}% in transit",
                     hardware_.NameOf(slot), loss.requests, loss.answers, loss.in_transit));
    hardware_.SetLoss(slot, loss);
  }

  void SendTrap(Slot from) {
    world_.After(world_.UpTo(3ms), [this, from] {
      if (!opensm_) return;
      if (!hardware_.Delivers(from, hardware_.head()) || world_.Chance(lost_traps_)) {
        return world_.Count("lost traps");
      }
      opensm_->OnTrap(from);
    });
  }

  void HangDisk() {
    Note("hung disks");
    disk_.hung_until = std::max(disk_.hung_until, world_.now() + world_.UpTo(4s));
  }

  void KillOpenSm() {
    if (!opensm_) return;
    Note("restarts of OpenSM");
    opensm_.reset();
    world_.After(world_.Between(200ms, 4s), [this] { StartOpenSm(); });
  }
  void StartOpenSm() {
    if (opensm_) return;
    world_.Log("OpenSM starts");
    opensm_.emplace(world_, hardware_, lid_file_,
                    [this] { return daemon_ ? daemon_->Accept() : nullptr; });
  }

  void KillDaemon() {
    if (!daemon_) return;
    Note("restarts of the daemon");
    daemon_.reset();
    world_.After(world_.Between(50ms, 4s), [this] { StartDaemon(); });
  }
  void StartDaemon() {
    if (daemon_) return;
    world_.Log("the daemon starts");
    daemon_.emplace(world_, hardware_, disk_, judge_, hold_down_);
  }

  void EndDisturbances() {
    world_.Log("nothing is lost from now on");
    lost_traps_ = 0;
    for (const Slot slot : hardware_.switches()) hardware_.SetLoss(slot, {});
  }

  // The checks of a fabric at rest.

  bool IsAtRest() {
    const auto is_ready = [](const Node& node) {
      return std::ranges::all_of(node.ports, [](const Port& port) {
        return !port.peer || port.state == PortState::kActive;
      });
    };
    return daemon_ && opensm_ && opensm_->is_idle() && daemon_->IsAtRest() &&
           std::ranges::all_of(hardware_.Discover()->nodes(), is_ready);
  }

  // Returns whether the fabric has come to rest with every promise kept.
  bool Settle() {
    const Instant deadline = world_.now() + kTimeToSettle;
    for (int quiet = 0; quiet < 2 && !world_.broken(); quiet = IsAtRest() ? quiet + 1 : 0) {
      if (world_.now() > deadline) {
        world_.Break(Violation::kRepairUndone, "the fabric does not come to rest");
      }
      world_.Run(300ms);
    }
    if (world_.broken()) return false;
    world_.Log("at rest");
    judge_.CheckSettled(daemon_->committed());
    for (const Problem& problem : daemon_->Problems()) {
      if (problem.kind == ProblemKind::kRoutesNotHome) continue;
      world_.Break(Violation::kRepairUndone, "a problem stays: " + problem.message);
    }
    return !world_.broken();
  }

  // Hosts reboot while nothing else happens.
  void RebootHosts() {
    world_.Run(disk_.hung_until - world_.now());
    const std::uint64_t blocks = hardware_.blocks_written();
    for (int count = 1 + world_.Below(2); count > 0 && !world_.broken(); --count) {
      const End host = Pick(hardware_.hosts());
      const Slot leaf = hardware_.PeerOf(host)->slot;
      if (host.slot == hardware_.head().slot || !hardware_.Delivers(leaf, hardware_.head()) ||
          !hardware_.Delivers(leaf, host)) {
        continue;
      }
      Note("host reboots at rest", hardware_.NameOf(host.slot));
      hardware_.SetPower(host.slot, false);
      world_.Run(world_.UpTo(1s));
      hardware_.SetPower(host.slot, true);
      const auto is_usable = [&] {
        return hardware_.Delivers(hardware_.PeerOf(hardware_.head())->slot, host);
      };
      world_.Run(kTimeForHost, is_usable);
      if (!is_usable()) world_.Break(Violation::kRebootDisturbs, "the host is not usable at once");
    }
    if (Settle() && hardware_.blocks_written() != blocks) {
      world_.Break(Violation::kRebootDisturbs, "a host's reboot has written LFT blocks");
    }
  }

  void Heal() {
    while (!faults_.empty() && !world_.broken()) {
      Mend(world_.Below(faults_.size()));
      Pause();
    }
    if (!Settle()) return;
    if (judge_.RoutesAwayFromHome() > 0 && NamesTheWayHome(daemon_->Problems())) {
      Note("forced ways home");
      daemon_->ForceThaw();
      if (!Settle()) return;
    }
    if (const std::uint64_t away = judge_.RoutesAwayFromHome(); away > 0) {
      world_.Break(Violation::kNotHome,
                   fmt::format("{} routes of the healed fabric are not its first routes", away));
    } else if (!daemon_->Problems().empty()) {
      world_.Break(Violation::kNotHome, "the routes are home, but the status denies it");
    }
  }

  static bool NamesTheWayHome(const std::vector<Problem>& problems) {
    return std::ranges::any_of(problems, [](const Problem& problem) {
      return problem.kind == ProblemKind::kRoutesNotHome &&
             problem.message.find("mapctl thaw --force") != std::string::npos;
    });
  }

  World world_;
  Hardware hardware_;
  Judge judge_;
  const std::chrono::milliseconds hold_down_;
  LidFile lid_file_;
  Disk disk_;
  std::optional<DaemonModel> daemon_;
  std::optional<OpenSmModel> opensm_;
  std::vector<Fault> faults_;
  int lost_traps_ = 0;  // In percent, beside those whose route is broken.
};

}  // namespace

StormResult RunStorm(const Shape& shape, std::uint64_t seed, Sweeps sweeps, Plant plant) {
  return Storm(shape, seed, sweeps, plant).Run();
}

}  // namespace mapperd::storm
