#include "mapperd/daemon.h"

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/systemd.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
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

// Creates the daemon's parts and connects them. A node that is only an agent has no store,
// coordinator, installer or map publisher.
class Daemon {
 public:
  explicit Daemon(const Settings& settings)
      : settings_(settings), registry_({.cluster = settings.cluster, .mode = settings.mode}) {}

  // Stops each part before the parts that it calls. The members are then destroyed in reverse
  // order.
  ~Daemon() {
    {
      const MutexLock lock(election_mutex_);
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
    RETURN_IF_ERROR(OpenCredential());
    ASSIGN_OR_RETURN(NameMap names, ReadNames(is_candidate_ ? settings_.node_name_map : ""));
    if (HasPeers()) RETURN_IF_ERROR(peer_gateway_.SetPeers(settings_.peers));
    RETURN_IF_ERROR(LockFolders());
    if (is_candidate_) RETURN_IF_ERROR(MakeCoordinator(std::move(names)));
    MakeAgent();
    if (!settings_.metrics.empty()) {
      ASSIGN_OR_RETURN(metrics_, Metrics::Start(settings_.metrics, registry_));
    }
    RETURN_IF_ERROR(StartParts());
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
    ASSIGN_OR_RETURN(keyring_, Keyring::Open(settings_.credential));
    const Identity identity = keyring_->current()->identity();
    is_candidate_ = identity.role == Role::kCandidate;
    registry_.Update([&](DaemonStatus& daemon_status) { daemon_status.role = identity.role; });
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

  // Only a daemon with SQLite needs state_dir. A diskless node fetches its map at each boot.
  absl::Status LockFolders() {
    absl::StatusOr<Descriptor> state = LockFolder(settings_.state_dir);
    if (absl::IsAlreadyExists(state.status()) || UsesSqlite()) RETURN_IF_ERROR(state.status());
    MapPersister::ShowOutcome(state.status(), registry_);
    if (state.ok()) state_lock_ = *std::move(state);
    std::error_code missing;
    if (!state_lock_ ||
        !std::filesystem::equivalent(settings_.run_dir, settings_.state_dir, missing)) {
      ASSIGN_OR_RETURN(run_lock_, LockFolder(settings_.run_dir));
    }
    return absl::OkStatus();
  }

  absl::Status MakeCoordinator(NameMap names) {
    if (UsesSqlite()) {
      const StoreOptions options{.history = static_cast<std::size_t>(settings_.history_epochs)};
      ASSIGN_OR_RETURN(store_, OpenSqliteStore(settings_.state_dir, options));
    } else {
      etcd_ = std::make_unique<EtcdCluster>(EtcdClusterOptionsOf(settings_), *keyring_);
      store_ = etcd_->StoreFor(std::nullopt);
    }
    coordinator_ = std::make_unique<Coordinator>(settings_, std::move(names), registry_, store_);
    return absl::OkStatus();
  }

  bool HasPeers() const { return is_candidate_ && !settings_.peers.empty(); }

  void MakeAgent() {
    // A daemon with SQLite needs no saved copy of the map. After a restore, that copy would be
    // stale.
    const bool saves = state_lock_ && !UsesSqlite();
    std::unique_ptr<MapFileStore> file_store = MapFileStore::Open(
        settings_.run_dir, saves ? settings_.state_dir : std::filesystem::path());
    // With etcd, the minimum epoch comes only from signed commit notices: see Follow.
    if (UsesSqlite())
      coordinator_->SetMinEpoch(file_store->metadata().epoch, file_store->metadata().changed_at);
    agent_ = std::make_unique<Agent>(Agent::Parts{settings_, keyring_.get(), registry_, source_,
                                                  std::move(file_store), saves,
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
  }

  absl::Status StartParts() {
    // The server comes first, since the other parts' threads publish maps to it.
    server_ = std::make_unique<ApiServer>(*backend_, source_.streams());
    if (is_candidate_) RETURN_IF_ERROR(StartInstaller());
    inventory_ = std::make_unique<InventoryWatch>(
        InventoryWatch::Options{settings_.host_name == ThisHostName() ? "" : settings_.host_name,
                                settings_.port_guids, settings_.fabric_interfaces},
        std::bind_front(&Daemon::Report, this));
    if (UsesSqlite()) {
      Elect({.term = Term{}});
      router_->SetLeading(true);  // Or a request could come before the agent's thread says so.
    }
    if (coordinator_) {
      coordinator_->Start(*agent_, *installer_, [this](InstallRequest request) {
        publisher_->Activate(std::move(request));
      });
    }
    registry_.Listen(
        [this, problems = std::vector<Problem>()](const DaemonStatus& daemon_status) mutable {
          server_->SetStatus(daemon_status);
          if (daemon_status.problems == problems) return;
          problems = daemon_status.problems;
          agent_->NoteNewProblems();
        });
    absl::Status status = agent_->Start(
        {.on_map = std::bind_front(&Daemon::Follow, this),
         .on_reports = [this](auto count,
                              const auto& seen) { coordinator_->OnHostReports(count, seen); },
         .on_later_epoch = [this](Epoch epoch, Time at) { coordinator_->SetMinEpoch(epoch, at); },
         .on_leading = std::bind_front(&RequestRouter::SetLeading, &*router_),
         .on_parent = std::bind_front(&RequestRouter::SetParent, &*router_),
         .on_request = std::bind_front(&RequestRouter::OnChildRequest, &*router_),
         .on_reply = std::bind_front(&RequestRouter::OnParentReply, &*router_),
         .on_port_names = std::bind_front(&RequestRouter::OnReportedNames, &*router_),
         .is_healthy =
             [this] {
               const Clock::time_point now = Clock::now();
               return !coordinator_ || !(coordinator_->IsStuck() || installer_->IsStuck(now) ||
                                         publisher_->IsStuck(now));
             }});
    if (status.ok()) status = router_->Listen();
    // The API opens after the agent has started, so no client finds the node without its last map.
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
        .on_sm_events = [this](SmEvents events) { coordinator_->OnSmEvents(std::move(events)); },
        .on_local_master =
            [this](bool has_local_master) {
              coordinator_->SetLocalMaster(has_local_master);
              if (etcd_) etcd_->Claim(has_local_master);
            },
        .on_attempt = [this](InstallRequest request) { publisher_->Activate(std::move(request)); },
        .on_superseded =
            [this](InstallRequest request) { publisher_->Record(std::move(request)); }};
    ASSIGN_OR_RETURN(
        installer_,
        settings_.mode == Mode::kRoute
            ? Installer::Start(settings_.run_dir, {settings_.sweep_hold, settings_.local_sweeps},
                               registry_, std::move(listeners))
            : Installer::StartNull(settings_.run_dir, registry_, std::move(listeners)));
    return absl::OkStatus();
  }

  void Report(const Inventory& inventory) {
    agent_->Report(inventory);
    if (!etcd_ || settings_.mode != Mode::kObserve) return;
    // Observe mode has no plug-in to follow, so any candidate that can probe the fabric may lead.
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

  void Follow(const std::shared_ptr<const MapFileSet>& file_set, const EpochRecord& record,
              bool installed) {
    const auto read = [file_set]() -> absl::StatusOr<std::shared_ptr<const Map>> {
      ASSIGN_OR_RETURN(Map map, file_set->ReadMap());
      return std::make_shared<const Map>(std::move(map));
    };
    server_->Publish(read, settings_.cluster, record);
    if (!coordinator_) return;
    coordinator_->SetMinEpoch(record.epoch, record.at);
    coordinator_->Follow(read, installed);
  }

  void Elect(const Leadership& now) {
    const MutexLock lock(election_mutex_);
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
  Descriptor state_lock_;
  Descriptor run_lock_;
  std::unique_ptr<Keyring> keyring_;

  Mutex election_mutex_;
  bool is_stopping_ ABSL_GUARDED_BY(election_mutex_) = false;
  std::optional<Term> term_ ABSL_GUARDED_BY(election_mutex_);
  std::string leader_ ABSL_GUARDED_BY(election_mutex_);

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
  RETURN_IF_ERROR(daemon.Start());
  NotifyReady();
  wait_for_stop();
  NotifyStopping();
  stop_timer = std::jthread(ExitIfStopTakesTooLong);
  return absl::OkStatus();
}

}  // namespace mapperd
