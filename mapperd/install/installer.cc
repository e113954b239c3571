#include "mapperd/install/installer.h"

#include <atomic>

#include "fmt/core.h"
#include "mapperd/fabric/paths.h"
#include "mapperd/host/log.h"
#include "mapperd/host/mailbox.h"
#include "mapperd/host/run_dir.h"
#include "mapperd/host/threads.h"
#include "mapperd/install/plugins.h"
#include "mapperd/install/safe_waves.h"
#include "proto/opensm.pb.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using Connection = PluginListener::Connection;
using opensm::ToDaemon;
using opensm::ToPlugin;

// For a plug-in to find a daemon that has just started, or the map to lose a master that has died.
constexpr auto kGrace = 2s;
constexpr auto kLongestWave = 120s;    // After this, OpenSM is taken to be stuck.
constexpr auto kShortestRetry = 20ms;  // Time for the failed switches to be probed.
constexpr auto kLongestRetry = 5000ms;

struct Plugin {
  ToDaemon::State state;
  std::vector<opensm::Address> addresses;  // As last sent to it.
  // The master's routes, as the plug-in has them.
  std::optional<Holding> holding;
  std::uint64_t generation = 0;
};

struct Mail {
  std::vector<Release> releases;
  std::uint64_t holding = 0;
  std::optional<std::uint64_t> sweep_to_release;
  Blocks doubts;
  bool wants_sweep = false;
  bool swept = false;
  // Each changes the installer's own record of a plug-in.
  std::vector<std::pair<Connection, std::function<void(Plugin&)>>> edits;
  std::set<Connection> ended;
};

using Answers = std::map<Connection, ToDaemon::Written>;

std::vector<opensm::Address> AddressesOf(const Fabric& fabric) {
  std::vector<opensm::Address> addresses;
  for (const EndPort& end : fabric.end_ports()) {
    if (IsUnicast(end.lid)) addresses.push_back({end.guid, end.lid, end.lmc});
  }
  return addresses;
}

template <typename Guids>
std::string NameFirst(const Fabric& fabric, const Guids& nodes) {
  const std::string first = DisplayName(fabric, Guid{nodes[0]});
  return nodes.size() == 1 ? first : fmt::format("{} and {} more", first, nodes.size() - 1);
}

class PluginInstaller final : public Installer {
 public:
  PluginInstaller(Descriptor socket, const std::filesystem::path& path,
                  std::chrono::milliseconds sweep_hold, Board& board, Listeners listeners)
      : path_(path),
        sweep_hold_(sweep_hold),
        board_(board),
        listeners_(std::move(listeners)),
        listener_(std::move(socket), path,
                  [this](const Connection& from, const ToDaemon* message) { Hear(from, message); }),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  void Install(Release release, std::uint64_t holding) override {
    mailbox_.Post([&](Mail& mail) {
      mail.releases.push_back(std::move(release));
      mail.holding = holding;
    });
  }
  void ReleaseSweep(std::uint64_t number) override {
    mailbox_.Post([&](Mail& mail) { mail.sweep_to_release = number; });
  }
  void Doubt(Blocks blocks) override {
    mailbox_.Post([&](Mail& mail) { mail.doubts.merge(blocks); });
  }
  void RequestSweep() override {
    mailbox_.Post([&](Mail& mail) { mail.wants_sweep = true; });
  }

 private:
  // On a connection's thread, so that news of a fault never waits for a wave.
  void Hear(const Connection& from, const ToDaemon* message) {
    const auto edit = [&](std::function<void(Plugin&)> change) {
      mailbox_.Post([&](Mail& mail) { mail.edits.emplace_back(from, std::move(change)); });
    };
    if (!message) {
      mailbox_.Post([&](Mail& mail) { mail.ended.insert(from); });
      return answers_.Post([](Answers&) {});
    }
    if (message->has_written()) {
      return answers_.Post([&](Answers& answers) { answers[from] = message->written(); });
    }
    if (message->has_state()) {
      return edit([state = message->state()](Plugin& plugin) {
        plugin.state = state;
        if (!state.master()) plugin.holding.reset();
      });
    }
    News news;
    if (message->has_holding()) {
      std::optional<Routes> routes = opensm::ApplyPatch({}, message->holding().routes());
      if (!routes) return from->HangUp();
      news.holding = {++holdings_, *std::move(routes)};
      news.sweeping = false;
      edit([holding = news.holding, generation = message->holding().generation()](Plugin& plugin) {
        plugin.holding = holding;
        plugin.generation = generation;
      });
      answers_.Post([](Answers&) {});
    } else if (message->has_trap()) {
      news.trapped.insert(Guid{message->trap()});
    } else if (message->has_sweep_start()) {
      news.sweeping = true;
      if (message->sweep_start().waiting()) news.waiting_sweep = message->sweep_start().number();
    } else if (message->has_sweep_end()) {
      const ToDaemon::SweepEnd& end = message->sweep_end();
      news.sweeping = false;
      for (const std::uint64_t node : end.changed_switches()) news.suspect.insert(Guid{node});
      news.addresses = opensm::Unpack(end.present());
      board_.Update([&](Condition& condition) { condition.blocks_written += end.blocks(); });
      mailbox_.Post([](Mail& mail) { mail.swept = true; });
    }
    listeners_.on_news(std::move(news));
  }

  void Run(const std::stop_token& stop) {
    Clock::time_point settled = Clock::now() + kGrace;
    Clock::time_point retry_at = settled;
    while (!stop.stop_requested()) {
      Mail mail = mailbox_.Take(stop, retry_at);
      const bool retrying = Clock::now() >= retry_at;
      const bool due = Read(mail) || retrying;
      if (retrying) retry_at = kNever;
      if (!mail.ended.empty()) retry_at = settled = Clock::now() + kGrace;
      if (release_.map && due) {
        const absl::Status status = Attempt(stop);
        if (absl::IsCancelled(status)) continue;  // A newer map is waiting.
        if (absl::IsUnavailable(status)) retry_at = Clock::now() + Backoff();
        if (status.ok()) retry_after_ = kShortestRetry;
        if (status.ok() || Master() != nullptr || Clock::now() >= settled) {
          board_.SetProblem(Board::Topic::kInstall, status);
        }
        listeners_.on_attempt(release_);
        reported_ = true;
      }
      if (const auto* master = Master(); master && sweep_to_release_) {
        ToPlugin message;
        message.set_proceed(*sweep_to_release_);
        master->first->Send(message);
      }
      sweep_to_release_.reset();
      if (release_.map && due) Prepare();
    }
  }

  Clock::duration Backoff() {
    return std::exchange(retry_after_, std::min(2 * retry_after_, kLongestRetry));
  }

  // Returns whether the switches may now be out of step with the map.
  bool Read(Mail& mail) {
    for (const auto& [connection, edit] : mail.edits) {
      const auto [entry, is_new] = plugins_.try_emplace(connection);
      if (is_new) {
        ToPlugin message;
        message.mutable_hello()->set_protocol(opensm::kProtocol);
        message.mutable_hello()->set_sweep_hold_ms(sweep_hold_.count());
        connection->Send(message);
      }
      edit(entry->second);
    }
    for (const Connection& connection : mail.ended) plugins_.erase(connection);
    for (Release& release : mail.releases) {
      weighed_ = mail.holding;
      // The same epoch comes again when it has been weighed against a new holding.
      if (release.map == release_.map) continue;
      if (!std::exchange(reported_, false)) listeners_.on_superseded(release_);
      release_ = std::move(release);
    }
    if (mail.sweep_to_release) sweep_to_release_ = mail.sweep_to_release;
    const bool doubted = !mail.doubts.empty();
    doubts_.merge(mail.doubts);
    if (const auto* master = Master(); master && mail.wants_sweep) {
      ToPlugin message;
      message.set_sweep(true);
      master->first->Send(message);
    }
    return !mail.releases.empty() || mail.swept || doubted || !mail.edits.empty() ||
           !mail.ended.empty();
  }

  // While a failed master is still connected, the newer one counts.
  std::pair<const Connection, Plugin>* Master() {
    std::pair<const Connection, Plugin>* master = nullptr;
    const auto since = [](const Plugin& plugin) { return plugin.holding ? plugin.holding->id : 0; };
    for (auto& entry : plugins_) {
      if (!entry.second.state.master()) continue;
      if (!master || since(entry.second) > since(master->second)) master = &entry;
    }
    return master;
  }

  absl::Status CheckMaster(const Plugin* master) const {
    const Fabric& fabric = release_.map->fabric;
    if (!master) {
      const auto other = std::ranges::find(fabric.managers(), SubnetManager::State::kMaster,
                                           &SubnetManager::state);
      // With no master at all, the coordinator has said so already.
      if (other == fabric.managers().end()) return absl::OkStatus();
      const EndPort* end = fabric.FindEndPort(other->port);
      return absl::FailedPreconditionError(fmt::format(
          "nothing is installed: the master subnet manager on {} has no mapperd plug-in connected "
          "to {}. Put `event_plugin_name mapperd-opensm` and `routing_engine mapperd,no_fallback` "
          "in its opensm.conf and restart it. If they are there, see its log: it loads only a "
          "plug-in built for its own version",
          end ? DisplayName(fabric, end->id) : ToString(other->port), path_.string()));
    }
    if (master->state.protocol() != opensm::kProtocol) {
      return absl::FailedPreconditionError(fmt::format(
          "nothing is installed: OpenSM's plug-in speaks protocol {} and this daemon {}. Install "
          "both from one release, and restart OpenSM",
          master->state.protocol(), opensm::kProtocol));
    }
    if (master->state.fault().empty()) return absl::OkStatus();
    return absl::FailedPreconditionError("nothing is installed: " +
                                         Printable(master->state.fault()));
  }

  // Unavailable asks for a retry. OK with nothing installed means that others have yet to act.
  absl::Status Attempt(const std::stop_token& stop) {
    release_.installed = false;
    auto* const master = Master();
    std::vector<std::string> notes;
    if (master) {
      for (const std::string& text : master->second.state.overrides()) {
        notes.push_back("OpenSM: " + Printable(text));
      }
    }
    board_.SetNotes(Board::Topic::kInstall, std::move(notes));
    const absl::Status status = CheckMaster(master ? &master->second : nullptr);
    if (!status.ok() || !master) return status;
    Plugin& plugin = master->second;
    if (!plugin.holding || plugin.holding->id != weighed_) return absl::OkStatus();

    const Map& map = *release_.map;
    Stopwatch stopwatch;
    EpochRecord timed = release_.record;
    absl::StatusOr<Waves> waves =
        PlanSafeWaves(verifier_, Align(plugin.holding->routes, map.fabric), map);
    if (!waves.ok()) return waves.status();
    stopwatch.Lap("plan", timed);
    const bool writes = !waves->states.empty();
    // With nothing to write, one empty wave tells whether the switches are in step.
    if (!writes) waves->states.push_back(map.routing.routes);
    release_.record.paused += waves->paused;

    const auto ways = DirectedRoutes(map.fabric, Guid{plugin.state.port()});
    bool in_step = false;
    for (const Routes& state : waves->states) {
      const absl::StatusOr<ToDaemon::Written> written =
          Send(master->first, plugin, state, ways, stop);
      if (!written.ok()) return written.status();
      release_.record.waves += writes;
      Tally(*written);
      if (!written->failed_switches().empty()) return Fail(*written);
      in_step = written->in_step();
      if (&state != &waves->states.back() &&
          mailbox_.Peek([](const Mail& mail) { return !mail.releases.empty(); })) {
        return absl::CancelledError();
      }
    }
    if (writes) {
      stopwatch.Lap("install", timed);
      if (std::ranges::count(release_.record.steps, "install", &EpochRecord::Step::name) == 0) {
        release_.record.steps = std::move(timed.steps);
      }
    }
    release_.installed =
        in_step && ways.size() == static_cast<std::size_t>(Count(map.fabric).switches);
    return absl::OkStatus();
  }

  absl::StatusOr<ToDaemon::Written> Send(const Connection& connection, Plugin& plugin,
                                         const Routes& state,
                                         const absl::flat_hash_map<Guid, DirectedRoute>& ways,
                                         const std::stop_token& stop) {
    ToPlugin message;
    ToPlugin::Wave& wave = *message.mutable_wave();
    wave.set_generation(plugin.generation);
    opensm::MakePatch(plugin.holding->routes, state, *wave.mutable_patch());
    for (const auto& [node, route] : ways) {
      ToPlugin::Way& way = *wave.add_ways();
      way.set_node(Raw(node));
      way.set_directed_route(route.data(), route.size());
      if (const auto doubt = doubts_.find(node); doubt != doubts_.end()) {
        way.mutable_doubted_blocks()->Add(doubt->second.begin(), doubt->second.end());
      }
    }
    doubts_.clear();
    const std::uint64_t holdings = holdings_;
    connection->Send(message);

    const Clock::time_point deadline = Clock::now() + kLongestWave;
    // A stopped master never answers, but its successor reports.
    const auto is_over = [&](const Mail& mail) {
      return mail.ended.contains(connection) || holdings_ != holdings;
    };
    Answers answers;
    while (!answers.contains(connection) && !stop.stop_requested() && Clock::now() < deadline &&
           !mailbox_.Peek(is_over)) {
      answers = answers_.Take(stop, deadline);
    }
    if (answers.contains(connection) && !answers[connection].stale()) {
      if (std::optional<Routes> held = opensm::ApplyPatch(state, answers[connection].undone())) {
        plugin.holding->routes = *std::move(held);
        return std::move(answers[connection]);
      }
    }
    // It reconnects, and says what it holds.
    plugin.holding.reset();
    connection->HangUp();
    return absl::CancelledError();
  }

  void Tally(const ToDaemon::Written& written) {
    release_.record.blocks +=
        written.blocks() - std::min(written.blocks(), written.drifted_blocks());
    board_.Update([&](Condition& condition) {
      condition.blocks_written += written.blocks();
      condition.blocks_mended += written.drifted_blocks();
    });
    if (written.drifted_switches().empty()) return;
    board_.SetNotes(
        Board::Topic::kDrift,
        {fmt::format("drift at epoch {}: the table of {} differed from the map in {} blocks, which "
                     "were mended. Something else may be writing to the switches",
                     Raw(release_.map->epoch),
                     NameFirst(release_.map->fabric, written.drifted_switches()),
                     written.drifted_blocks())});
  }

  absl::Status Fail(const ToDaemon::Written& written) {
    News news;
    for (const std::uint64_t node : written.failed_switches()) news.suspect.insert(Guid{node});
    listeners_.on_news(std::move(news));
    return absl::UnavailableError(fmt::format(
        "{} does not take its table. The write is tried again; if this lasts, check the switch",
        NameFirst(release_.map->fabric, written.failed_switches())));
  }

  // Does what can wait until the switches and the sweep no longer do.
  void Prepare() {
    const std::vector<opensm::Address> addresses = AddressesOf(release_.map->fabric);
    for (auto& [connection, plugin] : plugins_) {
      if (plugin.addresses == addresses) continue;
      plugin.addresses = addresses;
      ToPlugin message;
      opensm::Pack(addresses, *message.mutable_in_use());
      connection->Send(message);
    }
    // The next fault then costs the verifier only what it changes.
    if (release_.installed) verifier_.Check(release_.map->fabric, release_.map->routing.routes);
  }

  const std::filesystem::path path_;
  const std::chrono::milliseconds sweep_hold_;
  Board& board_;
  const Listeners listeners_;
  Mailbox<Mail> mailbox_;
  Mailbox<Answers> answers_;
  std::atomic<std::uint64_t> holdings_ = 0;

  // The installer's own thread has these.
  std::map<Connection, Plugin> plugins_;
  Release release_;
  bool reported_ = true;
  std::uint64_t weighed_ = 0;
  std::optional<std::uint64_t> sweep_to_release_;
  Blocks doubts_;
  std::chrono::milliseconds retry_after_ = kShortestRetry;
  Verifier verifier_{OnAllCores};

  PluginListener listener_;
  std::jthread thread_;
};

class BystandingInstaller final : public Installer {
 public:
  explicit BystandingInstaller(Listeners listeners) : listeners_(std::move(listeners)) {}

  void Install(Release release, std::uint64_t) override {
    release.installed = release.map->routing.routes.unread.empty();
    listeners_.on_attempt(std::move(release));
  }
  void ReleaseSweep(std::uint64_t) override {}
  void Doubt(Blocks) override {}
  void RequestSweep() override {}

 private:
  const Listeners listeners_;
};

}  // namespace

std::unique_ptr<Installer> Installer::Bystander(Listeners listeners) {
  return std::make_unique<BystandingInstaller>(std::move(listeners));
}

absl::StatusOr<std::unique_ptr<Installer>> Installer::Start(const std::filesystem::path& run_dir,
                                                            std::chrono::milliseconds sweep_hold,
                                                            Board& board, Listeners listeners) {
  const std::filesystem::path path = run_dir / kPluginSocket;
  absl::StatusOr<Descriptor> socket = opensm::Listen(path);
  if (!socket.ok()) return socket.status();
  return std::make_unique<PluginInstaller>(*std::move(socket), path, sweep_hold, board,
                                           std::move(listeners));
}

}  // namespace mapperd
