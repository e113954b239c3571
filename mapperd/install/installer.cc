#include "mapperd/install/installer.h"

#include "common/base/mailbox.h"
#include "common/base/run_dir.h"
#include "common/base/threads.h"
#include "core/commit/safe_waves.h"
#include "core/fabric/labels.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/install/plugins.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

// A missing plug-in is no problem for this long. That gives the plug-in time to connect to a new
// daemon, and gives the map time to drop a master SM that has died.
constexpr auto kGrace = 2s;
constexpr auto kLongSweep = 2min;      // A longer wait for OpenSM is shown as a problem.
constexpr auto kShortestRetry = 20ms;  // Time for the failed switches to be probed.
constexpr auto kLongestRetry = 5000ms;

struct Mail {
  std::vector<InstallRequest> requests;
  std::shared_ptr<const Map> watched;  // From a StopInstalling that followed the last Install.
  std::uint64_t snapshot_id = 0;
  std::optional<std::uint64_t> sweep_to_release;
  Blocks suspect_blocks;
  bool is_due = false;  // The switches may be out of step with the map.
  bool plugin_left = false;
  bool wants_sweep = false;
};

// Why a map is not installed. kNone means that it is.
struct BlockedReason {
  enum class Kind { kNone, kInterrupted, kWaiting, kNoPlugin, kFailedWrite, kLasting };
  Kind kind = Kind::kNone;
  std::string text;
  std::vector<Problem::Subject> subjects;
};

void AddBlocks(Blocks& all, const Blocks& more) {
  for (const auto& [node, numbers] : more) {
    std::vector<int>& known = all[node];
    for (const int number : numbers) {
      if (std::ranges::count(known, number) == 0) known.push_back(number);
    }
  }
}

opensm::SwitchPaths PathsFrom(const Fabric& fabric, Guid port) {
  opensm::SwitchPaths paths;
  for (auto& [node, route] : DirectedRoutes(fabric, port)) {
    const auto is_active = [](const Port& end) {
      return end.peer && end.state == PortState::kActive;
    };
    paths[node] = {std::move(route), std::ranges::any_of(fabric.Find(node)->ports, is_active)};
  }
  return paths;
}

class PluginInstaller final : public Installer {
 public:
  PluginInstaller(Descriptor socket, const std::filesystem::path& path,
                  std::chrono::milliseconds sweep_hold, StatusRegistry& registry,
                  Listeners listeners)
      : path_(path),
        registry_(registry),
        listeners_(std::move(listeners)),
        plugins_(std::move(socket), path, sweep_hold,
                 {.on_sm_events = listeners_.on_sm_events,
                  .on_sweep = std::bind_front(&PluginInstaller::OnSweep, this),
                  .on_change = std::bind_front(&PluginInstaller::Wake, this)}),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  void Install(InstallRequest request, std::uint64_t snapshot_id) override {
    mailbox_.Post([&](Mail& mail) {
      mail.requests.push_back(std::move(request));
      mail.watched.reset();
      mail.snapshot_id = snapshot_id;
      mail.is_due = true;
    });
  }
  void StopInstalling(std::shared_ptr<const Map> map) override {
    mailbox_.Post([&](Mail& mail) {
      mail.watched = std::move(map);
      mail.is_due = true;
    });
  }
  void ReleaseSweep(std::uint64_t number) override {
    mailbox_.Post([&](Mail& mail) { mail.sweep_to_release = number; });
  }
  void VerifyBlocks(Blocks blocks) override {
    mailbox_.Post([&](Mail& mail) {
      AddBlocks(mail.suspect_blocks, blocks);
      mail.is_due = true;
    });
  }
  void RequestSweep() override {
    mailbox_.Post([](Mail& mail) { mail.wants_sweep = true; });
  }

 private:
  using Kind = BlockedReason::Kind;

  void OnSweep(std::uint64_t blocks) {
    registry_.Update([&](DaemonStatus& now) { now.blocks_written += blocks; });
    Wake(false);
  }

  void Wake(bool plugin_left) {
    mailbox_.Post([&](Mail& mail) {
      mail.is_due = true;
      mail.plugin_left |= plugin_left;
    });
  }

  void Run(const std::stop_token& stop) {
    // A sweep is released or requested only after the LFT writes, which would otherwise queue
    // behind the sweep's SMPs.
    std::optional<std::uint64_t> sweep;
    bool wants_sweep = false;
    while (!stop.stop_requested()) {
      Mail mail = mailbox_.Take(stop, retry_at_);
      const bool is_due = mail.is_due || Clock::now() >= retry_at_;
      if (is_due) retry_at_ = kNever;
      if (mail.sweep_to_release) sweep = mail.sweep_to_release;
      wants_sweep |= mail.wants_sweep;
      Read(mail);
      if (is_due) ReportMaster();
      if (request_.map && is_due) {
        const BlockedReason reason = Attempt(stop);
        if (reason.kind == Kind::kInterrupted) continue;  // Newer mail is waiting.
        Show(reason);
        request_.installed = reason.kind == Kind::kNone ||
                             (reason.kind == Kind::kNoPlugin && request_.already_installed);
        listeners_.on_attempt(request_);
        reported_ = true;
      }
      if (sweep) plugins_.ReleaseSweep(*std::exchange(sweep, std::nullopt));
      if (std::exchange(wants_sweep, false)) plugins_.RequestSweep();
      if (!is_due) continue;
      // The rest is not urgent, so it comes after the writes and the sweep's release.
      plugins_.ShareAddresses();
      if (request_.installed) verifier_.Check(request_.map->fabric, request_.map->routing.routes);
    }
  }

  void Read(Mail& mail) {
    if (mail.plugin_left) grace_ends_ = Clock::now() + kGrace;
    AddBlocks(suspect_blocks_, mail.suspect_blocks);
    for (InstallRequest& request : mail.requests) {
      reconciled_snapshot_ = mail.snapshot_id;
      // The same map comes again once it has been reconciled with a new LFT snapshot.
      if (request.map == request_.map) {
        request_.already_installed = request.already_installed;
        request_.store = std::move(request.store);
        continue;
      }
      if (!std::exchange(reported_, false)) listeners_.on_superseded(request_);
      request_ = std::move(request);
      plugins_.Follow(request_.map);
    }
    if (!mail.watched) return;
    if (!std::exchange(reported_, true)) listeners_.on_superseded(request_);
    request_ = {};
    suspect_blocks_.clear();
    plugins_.Follow(std::move(mail.watched));
    waiting_since_ = kNever;
    PostNotes(std::nullopt);
    Post({});
  }

  void ReportMaster() {
    const bool has_local_master = plugins_.HasMaster();
    if (std::exchange(has_local_master_, has_local_master) != has_local_master) {
      listeners_.on_local_master(has_local_master);
    }
    std::optional<Plugins::Master> master = plugins_.master();
    if (master && master->fault.ok() && master->snapshot &&
        std::exchange(offered_snapshot_, master->snapshot->id) != master->snapshot->id) {
      listeners_.on_sm_events({.snapshot = std::move(master->snapshot)});
    }
  }

  // Posts a problem once the reason has lasted longer than is normal for its kind, and schedules
  // the next attempt.
  void Show(const BlockedReason& reason) {
    const Clock::time_point now = Clock::now();
    if (reason.kind != Kind::kWaiting) waiting_since_ = kNever;
    if (reason.kind != Kind::kFailedWrite) retry_after_ = kShortestRetry;
    Clock::time_point shown_from = now;
    if (reason.kind == Kind::kNoPlugin) shown_from = grace_ends_;
    if (reason.kind == Kind::kWaiting) {
      waiting_since_ = std::min(waiting_since_, now);
      shown_from = waiting_since_ + kLongSweep;
      if (now >= shown_from && now >= next_sweep_request_) {
        plugins_.RequestSweep();
        next_sweep_request_ = now + kLongSweep;
      }
      retry_at_ = next_sweep_request_;
    }
    if (reason.kind == Kind::kFailedWrite) {
      retry_at_ = now + std::exchange(retry_after_, std::min(2 * retry_after_, kLongestRetry));
    }
    if (now < shown_from) retry_at_ = shown_from;
    Post(now < shown_from ? BlockedReason() : reason);
  }

  void Post(const BlockedReason& reason) {
    if (reason.text.empty()) return registry_.SetProblems(StatusRegistry::Topic::kInstall, {});
    const ProblemKind kind =
        reason.kind == Kind::kNoPlugin ? ProblemKind::kNoPlugin : ProblemKind::kNotInstalled;
    registry_.SetProblems(StatusRegistry::Topic::kInstall,
                          {{kind, "not installed: " + reason.text, reason.subjects}});
  }

  void PostNotes(const std::optional<Plugins::Master>& master) {
    std::vector<std::string> notes;
    for (const std::string& text : master ? master->overrides : std::vector<std::string>()) {
      notes.push_back("OpenSM: " + Printable(text));
    }
    for (const Guid port : plugins_.foreign_subnet_sms()) {
      notes.push_back(fmt::format(
          "the OpenSM on port {} is not on this subnet, and its plug-in is ignored: give each "
          "subnet a daemon with its own adapter and run_dir, and each OpenSM its MAPPERD_RUN_DIR",
          ToString(port)));
    }
    registry_.SetNotes(StatusRegistry::Topic::kInstall, std::move(notes));
  }

  BlockedReason NoPlugin() const {
    const Fabric& fabric = request_.map->fabric;
    const SubnetManager* other = fabric.FindMaster();
    // If there is no master SM, the coordinator has already posted that problem. If the map's
    // master has a plug-in connected, that SM has just handed over and the map is about to change.
    if (other == nullptr || plugins_.IsConnected(other->port)) return {Kind::kNoPlugin};
    const EndPort* end = fabric.FindEndPort(other->port);
    return {
        Kind::kNoPlugin,
        fmt::format("the master subnet manager on {} has no mapperd plug-in connected to {}. Put "
                    "`event_plugin_name mapperd-opensm` and `routing_engine "
                    "mapperd,no_fallback` in its opensm.conf and restart it. If they are there, "
                    "see its log: it loads only a plug-in built for its own version. If it is on "
                    "another node, that needs a candidate that can reach etcd",
                    end ? DisplayName(fabric, end->id) : ToString(other->port), path_.string()),
        {SubjectOf(fabric, end ? end->id.node : other->port)}};
  }

  BlockedReason Attempt(const std::stop_token& stop) {
    const std::optional<Plugins::Master> master = plugins_.master();
    PostNotes(master);
    if (request_.map->fabric.switches().empty()) return {};  // There are no tables.
    // The coordinator only observes while it declines to take over adaptive routing. Such a map is
    // a copy of the switches' LFTs, so it counts as installed if every LFT was read.
    if (request_.map->mode == Mode::kObserve) {
      return {request_.map->routing.routes.unread.empty() ? Kind::kNone : Kind::kLasting};
    }
    if (!master) return NoPlugin();
    if (!master->fault.ok()) return {Kind::kLasting, std::string(master->fault.message())};
    if (!master->snapshot) {
      return {Kind::kWaiting, "OpenSM has yet to read the switches' tables: see its log"};
    }
    if (master->snapshot->id != reconciled_snapshot_) {
      return {Kind::kWaiting,
              "the map has not yet been compared with the tables read back from the switches"};
    }
    return WriteWaves(*master, stop);
  }

  BlockedReason WriteWaves(const Plugins::Master& master, const std::stop_token& stop) {
    const Map& map = *request_.map;
    Stopwatch stopwatch;
    EpochRecord timed = request_.record;
    opensm::SwitchPaths paths = PathsFrom(map.fabric, master.port);
    Plugins::Written last{.held = master.snapshot->routes};
    const auto write = [&](const Routes& routes) {
      std::optional<Plugins::Written> written =
          plugins_.Write(master, last.held, routes, paths, stop, [&] {
            Post({Kind::kWaiting,
                  "OpenSM is slow to write a wave: see whether it and the switches answer"});
          });
      if (!written) return false;
      last = *std::move(written);
      CountWrites(last);
      return true;
    };

    // The waves are planned from what the switches hold. So a wave of its own first rewrites the
    // blocks that drifted or whose last write failed. Its failures are ignored: a switch that keeps
    // failing must not delay the repair of the others.
    if (std::exchange(last_failed_, false) || !suspect_blocks_.empty()) {
      for (auto& [node, path] : paths) path.suspect_blocks = std::move(suspect_blocks_[node]);
      suspect_blocks_.clear();
      if (!write(Routes(last.held))) return {Kind::kInterrupted};
      for (auto& [node, path] : paths) path.suspect_blocks.clear();
    }
    absl::StatusOr<Waves> waves = PlanSafeWaves(verifier_, Align(last.held, map.fabric), map);
    if (!waves.ok()) return {Kind::kLasting, std::string(waves.status().message())};
    stopwatch.Lap(StepKind::kPlan, timed);
    const bool writes = !waves->states.empty();
    // With nothing to write, one empty wave tells whether the switches are in step.
    if (!writes) waves->states.push_back(map.routing.routes);
    request_.record.paused = std::max(request_.record.paused, waves->paused);
    for (const Routes& state : waves->states) {
      if (!write(state)) return {Kind::kInterrupted};
      request_.record.waves += writes;
      if (!last.failed.empty()) return Fail(last.failed);
      if (&state != &waves->states.back() &&
          mailbox_.Peek([](const Mail& mail) { return !mail.requests.empty() || mail.watched; })) {
        return {Kind::kInterrupted};
      }
    }
    stopwatch.Lap(StepKind::kInstall, timed);
    if (writes && request_.record.install_state != InstallState::kInstalled) {
      request_.record.steps = std::move(timed.steps);
      request_.record.install_state = InstallState::kInstalled;
    }
    if (last.in_sync && std::cmp_equal(paths.size(), Count(map.fabric).switches)) return {};
    return {Kind::kWaiting, "OpenSM has not brought up every switch of the map: see its log"};
  }

  void CountWrites(const Plugins::Written& written) {
    request_.record.blocks += written.blocks - std::min(written.blocks, written.drifted_blocks);
    registry_.Update([&](DaemonStatus& daemon_status) {
      daemon_status.blocks_written += written.blocks;
      daemon_status.blocks_mended += written.drifted_blocks;
    });
    if (written.drifted.empty()) return;
    registry_.SetNotes(
        StatusRegistry::Topic::kDrift,
        {fmt::format("drift at epoch {}: the table of {} differed from the map in {} blocks, which "
                     "were rewritten. Something else may be writing to the switches",
                     Raw(request_.map->epoch), ListSome(request_.map->fabric, written.drifted),
                     written.drifted_blocks)});
  }

  BlockedReason Fail(const std::vector<Guid>& switches) {
    last_failed_ = true;
    listeners_.on_sm_events({.suspect = {switches.begin(), switches.end()}});
    return {Kind::kFailedWrite,
            fmt::format("{} does not take its table. The write is tried again; if this lasts, "
                        "check the switch",
                        ListSome(request_.map->fabric, switches)),
            SubjectsOf(request_.map->fabric, switches)};
  }

  const std::filesystem::path path_;
  StatusRegistry& registry_;
  const Listeners listeners_;
  Mailbox<Mail> mailbox_;

  // Only the installer's thread uses the following members.
  InstallRequest request_;
  bool reported_ = true;
  bool has_local_master_ = false;
  std::uint64_t offered_snapshot_ = 0;  // The last LFT snapshot that was passed to the coordinator.
  std::uint64_t reconciled_snapshot_ = 0;  // The snapshot that the current map was reconciled with.
  Blocks suspect_blocks_;
  bool last_failed_ = false;
  Clock::time_point grace_ends_ = Clock::now() + kGrace;
  Clock::time_point waiting_since_ = kNever;
  Clock::time_point next_sweep_request_;
  Clock::time_point retry_at_ = kNever;
  std::chrono::milliseconds retry_after_ = kShortestRetry;
  Verifier verifier_{
      ParallelForOnCores};  // Holds the last result, so a repair is verified incrementally.

  Plugins plugins_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Installer>> Installer::Start(const std::filesystem::path& run_dir,
                                                            std::chrono::milliseconds sweep_hold,
                                                            StatusRegistry& registry,
                                                            Listeners listeners) {
  const std::filesystem::path path = run_dir / kPluginSocket;
  ASSIGN_OR_RETURN(Descriptor socket, opensm::Listen(path));
  return std::make_unique<PluginInstaller>(std::move(socket), path, sweep_hold, registry,
                                           std::move(listeners));
}

}  // namespace mapperd
