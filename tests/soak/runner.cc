#include "tests/soak/runner.h"

#include <set>
#include <thread>

#include "core/fabric/pruning.h"
#include "fmt/core.h"
#include "tests/soak/judge.h"
#include "tools/sim/cluster.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;

// Long enough for the hold-down of a cable that has failed many times, and for a failover.
constexpr auto kTimeToSettle = 90s;

ClusterOptions OptionsFor(const Storm& storm) {
  return {.etcd_members = storm.heads > 1 ? 1 : 0,
          .candidates = storm.heads,
          .opensms = storm.heads,
          .agents = storm.heads > 1 ? 1 : 0,
          .settings = "mode = 'route'\nhold_down = '200ms'\n",
          .opensm_config =
              kWithPlugin + std::string("sminfo_polling_timeout 1000\npolling_retry_number 3\n")};
}

class StormRunner {
 public:
  StormRunner(const Storm& storm, bool prints_log, StormOutcome& outcome)
      : storm_(storm),
        prints_log_(prints_log),
        outcome_(outcome),
        cluster_(storm.fabric, OptionsFor(storm)) {}

  void Run() {
    try {
      cluster_.BringUp();
      const ReadBack first = Settle();
      JoinGroup(first);
      ReadBack last = first;
      for (const Burst& burst : storm_.bursts) last = RunBurst(burst, last);
      outcome_.went_home = !FindRoutesNotHome(first, last, "");
      // The daemon may take a moment to find that there is no way home.
      AwaitNone([&] { return FindRoutesNotHome(first, Settle(), StatusText()); }, 20s);
    } catch (const std::exception& error) {
      outcome_.failure = fmt::format("{}\n{}", error.what(), cluster_.Describe());
    }
  }

 private:
  using Finding = std::optional<std::string>;

  static void Require(const Finding& finding) {
    if (finding) throw std::runtime_error(*finding);
  }

  static void AwaitNone(const std::function<Finding()>& find, Duration deadline) {
    Finding finding;
    const auto is_none = [&] {
      finding = find();
      if (finding) std::this_thread::sleep_for(50ms);  // Leaves the processor to the programs.
      return !finding;
    };
    if (!WaitUntil(is_none, deadline)) Require(finding);
  }

  ReadBack RunBurst(const Burst& burst, const ReadBack& before) {
    const Epoch since = epoch_;
    const ClusterNode* reader = coordinator_;
    for (const StormEvent& event : burst) {
      Pass(event.pause);
      Note(Describe(storm_.fabric, event));
      Apply(event);
    }
    ReadBack after = Settle();
    const bool gained_a_cable = std::ranges::any_of(burst, [](const StormEvent& event) {
      return event.kind == StormEvent::Kind::kReturn || event.kind == StormEvent::Kind::kReplace;
    });
    const bool is_same_part = after.fabric.Find(reader->adapter()) != nullptr;
    if (!gained_a_cable && is_same_part) {
      std::vector<EpochRecord> epochs = Must(coordinator_->Reader().GetHistory(0));
      std::erase_if(epochs, [&](const EpochRecord& record) { return record.epoch <= since; });
      const bool has_cut = std::ranges::count(burst, StormEvent::Kind::kCut, &StormEvent::kind) > 0;
      Require(FindUncountedMoves(before, after, epochs, has_cut));
    }
    AwaitNone([&] { return FindUnsafeGroup(after, ReadGroup()); }, kTimeToSettle);
    JoinGroup(after);
    return after;
  }

  // The first host of each switch joins the group, unless it is still a member. The SA forgets a
  // member that it could not reach, or that joined under another master.
  void JoinGroup(const ReadBack& now) {
    std::map<Guid, PortId> wanted;
    for (const PortId port : PortsOfHosts(now.fabric)) wanted.try_emplace(port.node, port);
    if (wanted.size() < 2) return;  // A group of one has no entry in any table.
    const auto join_missing = [&]() -> Finding {
      const GroupPorts ports = group_ ? ReadGroup() : GroupPorts();
      Finding finding = FindUnsafeGroup(now, ports);
      for (const auto& [node, port] : wanted) {
        if (ports.contains(port)) continue;
        const Guid host = now.fabric.Find(port)->peer->node;
        // A request to the SA is lost if the master changes meanwhile, so it is repeated.
        const absl::StatusOr<Lid> joined = cluster_.simulator().JoinBroadcastGroup(host);
        if (!joined.ok()) return std::string(joined.status().message());
        group_ = *joined;
        finding =
            DisplayName(now.fabric, host) + " has joined the multicast group, but is not in it";
      }
      return finding;
    };
    AwaitNone(join_missing, kTimeToSettle);
  }

  GroupPorts ReadGroup() {
    GroupPorts ports;
    for (PortId port : Must(cluster_.simulator().ReadGroup(coordinator_->adapter(), *group_))) {
      if (first_guids_.contains(port.node)) port.node = first_guids_.at(port.node);
      ports.insert(port);
    }
    return ports;
  }

  void Apply(const StormEvent& event) {
    using enum StormEvent::Kind;
    FabricModel& model = cluster_.model();
    switch (event.kind) {
      case kCut:
        cut_.insert(event.at);
        return Must(cluster_.simulator().Unlink(event.at));
      case kReturn:
        cut_.erase(event.at);
        return Must(cluster_.simulator().ReLink(event.at));
      case kReplace:
        return Replace(event.at.node);
      case kSlow:
        return model.SetServiceTime(event.at.node, std::chrono::milliseconds(event.amount));
      case kStall:
        return model.Stall(event.at.node, std::chrono::milliseconds(event.amount));
      case kLossy:
        return model.SetLoss(event.at.node, event.amount);
      case kRecover:
        model.SetServiceTime(event.at.node, model.usual_service_time());
        model.Resume(event.at.node);
        return model.ClearFaults(event.at.node);
      case kKillOpenSm:
        return Must(cluster_.opensm(event.amount).Kill());
      case kStartOpenSm:
        cluster_.StartOpenSm(event.amount);
        return;
      case kKillDaemon:
        return cluster_.candidate(event.amount).Kill();
      case kStartDaemon:
        return cluster_.candidate(event.amount).Start();
    }
  }

  void Replace(Guid node) {
    const Guid replacement{0x0002c903'00f00000 + 0x100 * first_guids_.size()};
    first_guids_[replacement] = node;
    Must(cluster_.simulator().ReplaceSwitch(node, replacement));
    std::this_thread::sleep_for(500ms);
    const std::vector<Port>& ports = storm_.fabric.Find(node)->ports;
    for (std::size_t number = 1; number < ports.size(); ++number) {
      const PortId port{node, static_cast<PortNum>(number)};
      const std::optional<PortId>& peer = ports[number].peer;
      if (peer && !cut_.contains(std::min(port, *peer))) Must(cluster_.simulator().ReLink(port));
    }
  }

  // Lets `time` pass, and looks for loops if there is time for that.
  void Pass(std::chrono::milliseconds time) {
    constexpr auto kTimeForAReading = 150ms;
    const auto end = std::chrono::steady_clock::now() + time;
    if (time >= kTimeForAReading) Read(*coordinator_);
    std::this_thread::sleep_until(end);
  }

  std::optional<ReadBack> Read(const ClusterNode& from) {
    std::optional<ReadBack> read = ReadSwitches(cluster_.simulator(), from.adapter(), first_guids_);
    if (read) {
      ++outcome_.readings;
      Require(FindLoop(*read));
    }
    return read;
  }

  // Waits until the coordinator is done with the part that it can reach, and that part delivers.
  ReadBack Settle() {
    std::optional<ReadBack> read;
    auto next_reading = std::chrono::steady_clock::now();
    AwaitNone(
        [&]() -> Finding {
          RequireProgramsRun();
          Finding unsettled = FindUnsettled();
          if (unsettled && std::chrono::steady_clock::now() < next_reading) return unsettled;
          read = Read(*coordinator_);
          next_reading = std::chrono::steady_clock::now() + 300ms;
          if (!read) return "did not settle: LFTs are still being written, or a tool fails";
          if (const Finding undelivered = FindUndelivered(*read)) {
            return fmt::format("did not settle: {}\n{}", *undelivered, unsettled.value_or(""));
          }
          return unsettled ? unsettled : FindUnsettled();
        },
        kTimeToSettle);
    Note(fmt::format("settled at epoch {}, with {} switches", Raw(epoch_),
                     Count(read->fabric).switches));
    return *std::move(read);
  }

  void RequireProgramsRun() {
    for (ClusterNode& node : cluster_.nodes()) {
      if (!node.process().Running()) Require("mapperd ended on " + node.name());
    }
    for (int head = 0; head < storm_.heads; ++head) {
      if (cluster_.opensm(head).process().Running()) continue;
      Require(fmt::format("OpenSM ended on head{}", head + 1));
    }
  }

  // By the coordinator's own account, which says only when to judge.
  Finding FindUnsettled() {
    for (int head = 0; head < storm_.heads; ++head) {
      ClusterNode& node = cluster_.candidate(head);
      const SiteStatus status = node.Status().value_or(SiteStatus());
      if (!status.is_coordinator) continue;
      coordinator_ = &node;
      epoch_ = status.epoch;
      if (!status.installed || status.provisional) return "did not settle: no map is installed";
      const absl::StatusOr<Map> map = node.Reader().GetMap();
      if (!map.ok() || map->epoch != status.epoch) return "did not settle: the map is changing";
      if (!IsUpToDate(*map, node)) return "did not settle: the map is behind the fabric";
      return std::nullopt;
    }
    return "did not settle: there is no coordinator";
  }

  bool IsUpToDate(const Map& map, const ClusterNode& node) const {
    const auto is_gone = [&](Guid guid) {
      const Node* replaced = map.fabric.Find(guid);
      return replaced == nullptr || replaced->absent_since.has_value();
    };
    const auto is_down = [&](PortId cable) {
      const Port* port = map.fabric.Find(cable);
      return port == nullptr || !port->LinkIsUp();
    };
    const Fabric expected =
        ReachableFrom(WithoutLinks(storm_.fabric, std::vector(cut_.begin(), cut_.end())),
                      storm_.fabric.Find(node.adapter())->port(PortNum{1}).guid);
    return std::ranges::all_of(cut_, is_down) &&
           std::ranges::all_of(first_guids_,
                               [&](const auto& guids) { return is_gone(guids.second); }) &&
           IsSettled(map, expected);
  }

  std::string StatusText() const { return coordinator_->Mapctl({"status"}).output; }

  void Note(const std::string& text) {
    const std::chrono::duration<double> at = std::chrono::steady_clock::now() - start_;
    outcome_.log.push_back(fmt::format("{:7.3f} s  {}", at.count(), text));
    if (prints_log_) fmt::print(stderr, "{}\n", outcome_.log.back());
  }

  const Storm& storm_;
  const bool prints_log_;
  StormOutcome& outcome_;
  Cluster cluster_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::set<PortId> cut_;
  std::optional<Lid> group_;
  std::map<Guid, Guid> first_guids_;                   // Of the replacements.
  ClusterNode* coordinator_ = &cluster_.candidate(0);  // The latest coordinator, and its epoch.
  Epoch epoch_{};
};

}  // namespace

StormOutcome RunStorm(const Storm& storm, bool prints_log) {
  StormOutcome outcome;
  StormRunner(storm, prints_log, outcome).Run();
  return outcome;
}

}  // namespace mapperd::test
