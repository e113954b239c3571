#include "tests/soak/storm.h"

#include <random>
#include <set>

#include "core/fabric/generate.h"
#include "fmt/core.h"
#include "tools/sim/faults.h"

namespace mapperd::test {
namespace {

constexpr int kBursts = 8;
// Each replacement takes a new LID, and dump_fts skips a highest LID that is a multiple of 64.
constexpr int kMaxReplacements = 3;

class StormPlanner {
 public:
  StormPlanner(const Storm& storm, std::uint64_t seed)
      : fabric_(storm.fabric),
        heads_(storm.heads),
        cables_(SwitchCables(storm.fabric)),
        random_(seed) {}

  Burst NextBurst() {
    // The judge can tell which routes should have stayed only if no cable returned.
    const std::size_t kind = Below(6);
    const bool cuts = kind > 0;
    const bool returns = kind > 2;
    if (Below(3) == 0 || !cuts) Impair();
    if (Below(3) == 0) Restart();
    if (returns && is_split_)
      ReturnSome(cut_.size() - Below(std::min<std::size_t>(cut_.size(), 4)));
    for (std::size_t steps = cuts ? 1 + Below(8) : 0; steps > 0; --steps) {
      const std::size_t choice = Below(20);
      if (choice == 0 && !is_split_) {
        Split();
      } else if (choice == 1 && returns && replacements_ < kMaxReplacements) {
        Replace();
      } else if (choice == 2) {
        Restart();
      } else if (returns && (choice < 11 || cut_.size() > cables_.size() / 6)) {
        ReturnSome(1);
      } else {
        const PortId cable = cables_[Below(cables_.size())];
        Cut(cable, Pause());
      }
    }
    return Finish();
  }

  Burst Heal() {
    ReturnSome(cut_.size());
    return Finish();
  }

 private:
  using Kind = StormEvent::Kind;

  std::size_t Below(std::size_t limit) { return limit == 0 ? 0 : random_() % limit; }
  int Between(int least, int most) { return least + static_cast<int>(Below(most - least + 1)); }
  Guid AnySwitch() { return fabric_.switches()[Below(fabric_.switches().size())]; }
  Guid FarEnd(PortId cable) const { return fabric_.Find(cable)->peer->node; }
  // Half of the events come at once, and the others at any step of the previous one's repair.
  std::chrono::milliseconds Pause() {
    return std::chrono::milliseconds(Below(2) == 0 ? 0 : Below(300));
  }

  void Cut(PortId cable, std::chrono::milliseconds pause) {
    if (cut_.insert(cable).second) burst_.push_back({Kind::kCut, cable, 0, pause});
  }

  void ReturnSome(std::size_t count) {
    is_split_ &= count <= 1;
    for (std::size_t i = 0; i < count && !cut_.empty(); ++i) {
      const auto cable = std::next(cut_.begin(), static_cast<int>(Below(cut_.size())));
      burst_.push_back({Kind::kReturn, *cable, 0, Pause() / static_cast<int>(count)});
      cut_.erase(cable);
    }
  }

  // Cuts around up to half of the switches, which are connected and keep their power.
  void Split() {
    std::set<Guid> part = {AnySwitch()};
    const auto leaves_part = [&](PortId cable) {
      return part.contains(cable.node) != part.contains(FarEnd(cable));
    };
    for (const std::size_t size = 2 + Below(fabric_.switches().size() / 2); part.size() < size;) {
      const PortId cable = cables_[Below(cables_.size())];
      if (leaves_part(cable)) part.insert({cable.node, FarEnd(cable)});
    }
    for (const PortId cable : cables_) {
      if (leaves_part(cable)) Cut(cable, Pause() / 30);
    }
    is_split_ = true;
  }

  void Replace() {
    ++replacements_;
    burst_.push_back({Kind::kReplace, {AnySwitch()}, 0, Pause()});
  }

  void Impair() {
    const PortId node{AnySwitch()};
    const std::array<StormEvent, 3> choices = {{{Kind::kSlow, node, Between(5, 20)},
                                                {Kind::kStall, node, Between(300, 3000)},
                                                {Kind::kLossy, node, Between(10, 50)}}};
    burst_.push_back(choices[Below(choices.size())]);
    ending_.push_back({Kind::kRecover, node, 0, std::chrono::milliseconds(Between(500, 3000))});
  }

  // At once, or only after the burst's other events.
  void Restart() {
    const bool is_opensm = Below(2) == 0;
    const int head = Between(0, heads_ - 1);
    if (stopped_.contains({is_opensm, head})) return;
    burst_.push_back({is_opensm ? Kind::kKillOpenSm : Kind::kKillDaemon, {}, head, Pause()});
    const bool is_later = Below(2) == 0;
    if (is_later) stopped_.emplace(is_opensm, head);
    (is_later ? ending_ : burst_)
        .push_back({is_opensm ? Kind::kStartOpenSm : Kind::kStartDaemon, {}, head, Pause()});
  }

  Burst Finish() {
    burst_.insert(burst_.end(), ending_.begin(), ending_.end());
    ending_.clear();
    stopped_.clear();
    return std::exchange(burst_, {});
  }

  const Fabric& fabric_;
  const int heads_;
  const std::vector<PortId> cables_;
  std::mt19937_64 random_;
  std::set<PortId> cut_;
  bool is_split_ = false;
  int replacements_ = 0;
  Burst burst_;
  Burst ending_;
  std::set<std::pair<bool, int>> stopped_;  // Whether it is an OpenSM, and its head node.
};

}  // namespace

Storm PlanStorm(std::uint64_t seed) {
  Storm storm = seed % 3 == 0   ? Storm{"ft3-54", FatTree3(6)}
                : seed % 3 == 1 ? Storm{"a 3 x 3 x 3 torus", Torus(3, 2)}
                                : Storm{"dragonfly-72", Dragonfly(2)};
  storm.heads = 1 + static_cast<int>(seed % 2);
  StormPlanner planner(storm, seed);
  for (int i = 0; i < kBursts; ++i) storm.bursts.push_back(planner.NextBurst());
  storm.bursts.push_back(planner.Heal());
  return storm;
}

std::string Describe(const Fabric& fabric, const StormEvent& event) {
  using enum StormEvent::Kind;
  const auto node = [&] { return DisplayName(fabric, event.at.node); };
  switch (event.kind) {
    case kCut:
      return "cut " + DisplayName(fabric, event.at);
    case kReturn:
      return "return " + DisplayName(fabric, event.at);
    case kReplace:
      return "replace " + node();
    case kSlow:
      return fmt::format("{} takes {} ms for each request", node(), event.amount);
    case kStall:
      return fmt::format("{} stalls for {} ms", node(), event.amount);
    case kLossy:
      return fmt::format("{} loses {}% of requests", node(), event.amount);
    case kRecover:
      return node() + " recovers";
    case kKillOpenSm:
      return fmt::format("kill OpenSM on head{}", event.amount + 1);
    case kStartOpenSm:
      return fmt::format("start OpenSM on head{}", event.amount + 1);
    case kKillDaemon:
      return fmt::format("kill mapperd on head{}", event.amount + 1);
    case kStartDaemon:
      return fmt::format("start mapperd on head{}", event.amount + 1);
  }
  return "";
}

}  // namespace mapperd::test
