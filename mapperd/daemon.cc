#include "mapperd/daemon.h"

#include "common/base/folders.h"
#include "common/base/log.h"
#include "common/base/systemd.h"
#include "core/util/printable.h"
#include "fmt/core.h"
#include "mapperd/agent/map_persister.h"
#include "mapperd/api/api_backend.h"
#include "mapperd/api/api_server.h"
#include "mapperd/coordinator/map_publisher.h"
#include "mapperd/election/etcd_cluster.h"
#include "mapperd/peers/peer_gateway.h"
#include "mapperd/requests/request_router.h"
#include "mapperd/status/metrics.h"

namespace mapperd {
namespace {

using requests::RequestRouter;

absl::StatusOr<NameMap> ReadNames(const std::filesystem::path& path) {
  if (path.empty()) return NameMap();
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxNameMapBytes);
  if (!text.ok())
    return absl::NotFoundError("node_name_map: " + std::string(text.status().message()));
  return ParseNameMap(path.string(), *text);
}

// Moves a result into `place`, or returns why there is none.
template <typename T, typename Place>
absl::Status Keep(absl::StatusOr<T> result, Place& place) {
  if (!result.ok()) return result.status();
  place = *std::move(result);
  return absl::OkStatus();
}

// The parts, and the wires between them. An agent has no store, coordinator, installer or
// activator.
class Daemon {
 public:
  explicit Daemon(const Settings& settings)
      : settings_(settings), registry_({.cluster = settings.cluster, .mode = settings.mode}) {}

  // Each part stops before those that it calls.
  ~Daemon() {
    {
      const std::lock_guard lock(election_mutex_);
      is_stopping_ = true;
    }
    inventory_.reset();
    if (coordinator_) coordinator_->Stop();
    installer_.reset();
    if (agent_) agent_->Stop();
    if (router_) router_->Stop();
    publisher_.reset();
    registry_.Listen(nullptr);
  }

  absl::Status Start() {
    for (const auto step :
         {&Daemon::OpenCredential, &Daemon::LoadNames, &Daemon::LoadPeers, &Daemon::LockFolders,
          &Daemon::OpenStore, &Daemon::MakeAgent, &Daemon::StartRoles}) {
      if (absl::Status status = (this->*step)(); !status.ok()) return status;
    }
    const char* mode = settings_.mode == Mode::kRoute ? "in route mode" : "in observe mode";
    Log(Severity::kInfo,
        fmt::format("{} serves cluster {} {} at {}", settings_.host_name, settings_.cluster,
                    is_candidate_ ? mode : "as an agent", settings_.run_dir.string()));
    return absl::OkStatus();
  }

 private:
  bool UsesSqlite() const { return is_candidate_ && settings_.etcd.empty(); }

  absl::Status OpenCredential() {
    if (settings_.credential.empty()) return absl::OkStatus();
    if (absl::Status opened = Keep(Keyring::Open(settings_.credential), keyring_); !opened.ok()) {
      return opened;
    }
    const Identity identity = keyring_->current()->identity();
    is_candidate_ = identity.role == Role::kCandidate;
    registry_.Update([&](DaemonStatus& condition) { condition.role = identity.role; });
    if (identity.cluster != settings_.cluster) {
      return absl::FailedPreconditionError(fmt::format(
          "{} is a credential of cluster {}, but the setting cluster is \"{}\"",
          settings_.credential.string(), Printable(identity.cluster), settings_.cluster));
    }
    if (UsesSqlite() && settings_.candidates.size() > 1) {
      return absl::FailedPreconditionError(
          "several candidates need the setting etcd, or each would lead with a store of its own");
    }
    return absl::OkStatus();
  }

  absl::Status LoadNames() {
    return is_candidate_ ? Keep(ReadNames(settings_.node_name_map), names_) : absl::OkStatus();
  }

  // Only SQLite cannot do without state_dir: a diskless node fetches its map at each boot.
  absl::Status LockFolders() {
    absl::Status state = Keep(LockFolder(settings_.state_dir), state_lock_);
    if (absl::IsAlreadyExists(state) || (!state.ok() && UsesSqlite())) return state;
    MapPersister::ShowOutcome(state, registry_);
    std::error_code missing;
    return state.ok() &&
                   std::filesystem::equivalent(settings_.run_dir, settings_.state_dir, missing)
               ? absl::OkStatus()
               : Keep(LockFolder(settings_.run_dir), run_lock_);
  }

  absl::Status OpenStore() {
    if (!is_candidate_) return absl::OkStatus();

    if (UsesSqlite()) {
      const StoreOptions options{.history = static_cast<std::size_t>(settings_.history_epochs)};
      absl::Status opened = Keep(OpenSqliteStore(settings_.state_dir, options), store_);
      if (!opened.ok()) return opened;
    } else {
      etcd_ = std::make_unique<EtcdCluster>(EtcdClusterOptionsOf(settings_), *keyring_);
      store_ = etcd_->StoreFor(std::nullopt);
    }
    coordinator_ = std::make_unique<Coordinator>(settings_, std::move(names_), registry_, store_);
    return absl::OkStatus();
  }

  bool HasPeers() const { return is_candidate_ && !settings_.peers.empty(); }

  absl::Status LoadPeers() {
    return HasPeers() ? peer_gateway_.SetPeers(settings_.peers) : absl::OkStatus();
  }

  absl::Status MakeAgent() {
    // SQLite has the map already, and its daemon must not show another from before a restore.
    const bool saves = state_lock_ && !UsesSqlite();
    std::unique_ptr<MapFileStore> shelf = MapFileStore::Open(
        settings_.run_dir, saves ? settings_.state_dir : std::filesystem::path());
    // With etcd, only an epoch that this cluster has signed counts: see Follow.
    if (UsesSqlite()) coordinator_->SetMinEpoch(shelf->label().epoch, shelf->label().changed_at);
    agent_ = std::make_unique<Agent>(Agent::Parts{settings_, keyring_.get(), registry_, source_,
                                                  std::move(shelf), saves,
                                                  HasPeers() ? &peer_gateway_ : nullptr});
    router_.emplace(RequestRouter::Parts{
        .loop = request_loop_,
        .settings = settings_,
        .role = is_candidate_ ? Role::kCandidate : Role::kAgent,
        .send_to_node = std::bind_front(&Agent::SendToNode, agent_.get()),
        .report_names = std::bind_front(&Agent::ReportPortNames, agent_.get()),
        .ask_peer = std::bind_front(&peers::PeerGateway::Ask, &peer_gateway_),
        .answer_api = [this](const auto& request) { return backend_->Answer(request); }});
    backend_.emplace(ApiBackend::Parts{settings_, registry_, *router_, *agent_, coordinator_.get(),
                                       store_.get()});
    if (settings_.metrics.empty()) return absl::OkStatus();
    return Keep(Metrics::Start(settings_.metrics, registry_), metrics_);
  }

  absl::Status StartRoles() {
    if (is_candidate_) {
      if (absl::Status started = StartInstaller(); !started.ok()) return started;
    }
    inventory_ = std::make_unique<InventoryWatch>(
        InventoryWatch::Options{settings_.host_name == ThisHostName() ? "" : settings_.host_name,
                                settings_.port_guids, settings_.fabric_interfaces},
        std::bind_front(&Daemon::Report, this));
    if (UsesSqlite()) {
      Elect({.term = Term{}});
      router_->SetLeading(true);  // The agent's thread may say so only after the first request.
    }
    if (coordinator_) {
      coordinator_->Start(*agent_, *installer_, [this](InstallRequest release) {
        publisher_->Activate(std::move(release));
      });
    }
    server_ = std::make_unique<ApiServer>(*backend_, source_.streams());
    registry_.Listen(
        [this, problems = std::vector<Problem>()](const DaemonStatus& condition) mutable {
          server_->SetCondition(condition);
          if (condition.problems == problems) return;
          problems = condition.problems;
          agent_->NoteNewProblems();
        });
    absl::Status status = agent_->Start(
        {.on_map = std::bind_front(&Daemon::Follow, this),
         .on_reports = [this](auto count, const auto& seen) { coordinator_->Tell(count, seen); },
         .on_later_epoch = [this](Epoch epoch, Time at) { coordinator_->SetMinEpoch(epoch, at); },
         .on_leading = std::bind_front(&RequestRouter::SetLeading, &*router_),
         .on_parent = std::bind_front(&RequestRouter::SetParent, &*router_),
         .on_request = std::bind_front(&RequestRouter::OnChildRequest, &*router_),
         .on_reply = std::bind_front(&RequestRouter::OnParentReply, &*router_),
         .on_port_names = std::bind_front(&RequestRouter::OnReportedNames, &*router_),
         .is_healthy =
             [this] {
               return !coordinator_ ||
                      !(coordinator_->IsStuck() || publisher_->IsStuck(Clock::now()));
             }});
    if (status.ok()) status = router_->Listen();
    // Only now, so that no client finds the node without the map that it had before.
    if (status.ok()) status = server_->Listen(settings_.run_dir, settings_.admin_group);
    if (status.ok() && etcd_) etcd_->Campaign(std::bind_front(&Daemon::Elect, this));
    return status;
  }

  absl::Status StartInstaller() {
    const auto on_new_epoch = [this](const auto& map, const EpochRecord& record) {
      server_->Publish(map, record);
      if (!metrics_) return;
      metrics_->Count(*map);
      if (!record.cause.empty()) metrics_->Observe(record);
    };
    publisher_.emplace(registry_, MapPublisher::Listeners{
                                      std::bind_front(&Agent::Announce, &*agent_), on_new_epoch});
    Installer::Listeners listeners{
        .on_news = [this](SmEvents news) { coordinator_->Tell(std::move(news)); },
        .on_beside_master =
            [this](bool is_beside) {
              coordinator_->SetLocalMaster(is_beside);
              if (etcd_) etcd_->Claim(is_beside);
            },
        .on_attempt = [this](InstallRequest release) { publisher_->Activate(std::move(release)); },
        .on_superseded =
            [this](InstallRequest release) { publisher_->Record(std::move(release)); }};
    return Keep(settings_.mode == Mode::kRoute
                    ? Installer::Start(settings_.run_dir, settings_.sweep_hold, registry_,
                                       std::move(listeners))
                    : Installer::StandBy(settings_.run_dir, registry_, std::move(listeners)),
                installer_);
  }

  void Report(const Inventory& inventory) {
    agent_->Report(inventory);
    if (!etcd_ || settings_.mode != Mode::kObserve) return;
    // With no master to be beside, the lead belongs to a candidate that can see the fabric.
    const auto is_usable = [&](const HostReport::Port& port) {
      const auto seen =
          std::ranges::find(inventory.observations, port.guid, &PortObservation::port);
      return seen != inventory.observations.end() && IsUnicast(seen->lid) &&
             seen->state == PortState::kActive &&
             (settings_.adapter.empty() || port.device == settings_.adapter) &&
             (settings_.port == 0 || Raw(port.number) == settings_.port);
    };
    etcd_->Claim(std::ranges::any_of(inventory.report.ports, is_usable));
  }

  void Follow(const std::shared_ptr<const MapFileSet>& edition, const EpochRecord& record,
              bool installed) {
    const auto read = [edition]() -> absl::StatusOr<std::shared_ptr<const Map>> {
      absl::StatusOr<Map> map = edition->ReadMap();
      if (!map.ok()) return map.status();
      return std::make_shared<const Map>(*std::move(map));
    };
    server_->Publish(read, settings_.cluster, record);
    if (!coordinator_) return;
    coordinator_->SetMinEpoch(record.epoch, record.at);
    coordinator_->Follow(read, installed);
  }

  void Elect(const Leadership& now) {
    const std::lock_guard lock(election_mutex_);
    if (is_stopping_) return;
    registry_.SetProblem(StatusRegistry::Topic::kElection, ProblemKind::kEtcdUnavailable,
                         now.error);
    const bool has_new_leader =
        !now.leader.empty() && std::exchange(leader_, now.leader) != now.leader;
    if (std::exchange(term_, now.term) != now.term) {
      Log(Severity::kInfo, now.term ? "this node is the coordinator" : "this node no longer leads");
      agent_->SetLeading(now.term.has_value());
      coordinator_->Lead(!now.term ? nullptr : etcd_ ? etcd_->StoreFor(now.term) : store_);
    } else if (has_new_leader && !now.term) {
      agent_->SetLeading(false);
    }
  }

  const Settings& settings_;
  StatusRegistry registry_;
  bool is_candidate_ = true;
  NameMap names_;
  Descriptor state_lock_;
  Descriptor run_lock_;
  std::unique_ptr<Keyring> keyring_;

  std::mutex election_mutex_;
  bool is_stopping_ = false;
  std::optional<Term> term_;
  std::string leader_;

  std::unique_ptr<EtcdCluster> etcd_;
  std::shared_ptr<Store> store_;
  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<Installer> installer_;
  std::optional<MapPublisher> publisher_;

  MapSource source_;
  std::unique_ptr<Agent> agent_;
  std::unique_ptr<InventoryWatch> inventory_;

  EventLoop request_loop_;
  peers::PeerGateway peer_gateway_{request_loop_, registry_, [this](const auto&... request) {
                                     router_->OnPeerRequest(request...);
                                   }};
  std::optional<RequestRouter> router_;
  std::optional<ApiBackend> backend_;

  std::unique_ptr<Metrics> metrics_;
  std::unique_ptr<ApiServer> server_;
};

// A thread that waits for a hung disk cannot be joined. The store is safe against a crash at any
// moment, so the process ends without that thread.
void ExitIfStopTakesTooLong(const std::stop_token& has_stopped) {
  constexpr std::chrono::seconds kStopTimeout{10};
  Mailbox<std::monostate>().Take(has_stopped, Clock::now() + kStopTimeout);
  if (has_stopped.stop_requested()) return;
  Log(Severity::kError, fmt::format("the daemon has not stopped within {} s, and exits at once: "
                                    "check the disk of state_dir",
                                    kStopTimeout.count()));
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

absl::Status RunDaemon(const Settings& settings, const std::function<void()>& wait_for_stop) {
  std::jthread stop_timer;  // Outlives the daemon.
  Daemon daemon(settings);
  if (absl::Status started = daemon.Start(); !started.ok()) return started;
  TellReady();
  wait_for_stop();
  TellStopping();
  stop_timer = std::jthread(ExitIfStopTakesTooLong);
  return absl::OkStatus();
}

}  // namespace mapperd
