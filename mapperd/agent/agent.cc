#include "mapperd/agent/agent.h"

#include <malloc.h>

#include <future>

#include "common/base/random.h"
#include "common/base/systemd.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

// Every wake-up disturbs the node's jobs. Periodic work therefore runs on any wake-up after the
// shorter interval, normally a heartbeat, and gets its own wake-up only after the longer interval.
constexpr Clock::duration kMinWorkInterval = 4s;
constexpr Clock::duration kMaxWorkInterval = tree::kHeartbeatInterval + 4s;

std::string ListenAddress(const Settings& settings) {
  const std::string& first = settings.candidates.front();
  return settings.listen.empty() ? "[::]" + first.substr(first.rfind(':')) : settings.listen;
}

// Says how one of this node's ports differs from the map. A port in Init or Armed is on its way up.
// It differs from any map for a moment, so it is no reason to object.
std::optional<std::string> Contradiction(const PortObservation& own,
                                         const PortObservation& mapped) {
  const auto is = [&](PortState here, PortState there) {
    return own.state == here && mapped.state == there;
  };
  if (is(PortState::kActive, PortState::kDown) || is(PortState::kDown, PortState::kActive)) {
    return fmt::format("is {}, not {}", ToString(own.state), ToString(mapped.state));
  }
  if (is(PortState::kActive, PortState::kActive) && own.lid != mapped.lid) {
    return fmt::format("has LID {}, not {}", Raw(own.lid), Raw(mapped.lid));
  }
  return std::nullopt;
}

}  // namespace

Agent::Agent(Parts parts)
    : settings_(parts.settings),
      keyring_(parts.keyring),
      role_(keyring_ ? credential()->identity().role : Role::kCandidate),
      registry_(parts.registry),
      source_(parts.source),
      peer_clusters_(parts.peer_clusters),
      store_(std::move(parts.store)),
      tree_status_(registry_, keyring_ ? credential()->identity().name : settings_.host_name),
      node_report_{.release = MAPPERD_VERSION, .protocol = Protocols().newest} {
  if (const auto active = store_->active()) staged_[ShortDigestOf(active->digest())] = active;
  if (parts.saves) persister_.emplace(settings_.state_dir, *store_, registry_);
}

absl::Status Agent::Start(Listeners listeners) {
  listeners_ = std::move(listeners);
  if (keyring_) {
    transport_.emplace(*keyring_, std::bind_front(&Agent::Post, this), TransportListeners());
    RETURN_IF_ERROR(transport_->Start(ListenAddress(settings_)));
  }
  // The stored map counts only if this cluster has signed it. Otherwise its epoch means nothing.
  auto last = DecodeCommitProof(store_->metadata().proof, credential().get()).value_or(nullptr);
  if (!store_->active() || (last && last->digest != store_->active()->digest())) last = nullptr;
  if (last) source_.Publish(*store_->active(), store_->metadata());
  tree_node_.emplace(
      static_cast<TreeIo&>(*this),
      TreeNode::Self{MemberId{RandomNumber()}, role_,
                     transport_ ? transport_->port() : std::uint16_t{0}, settings_.candidates},
      last, last ? last->record.epoch : Epoch{});
  if (last && (role_ == Role::kAgent || !settings_.etcd.empty())) {
    Publish(*last, store_->metadata().installed);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  return absl::OkStatus();
}

void Agent::Stop() {
  thread_ = {};
  std::vector<Task> dropped;
  mailbox_.Post([&](std::vector<Task>& tasks) {
    is_stopped_ = true;
    dropped.swap(tasks);
  });
  transport_.reset();
  if (persister_) persister_->Finish();
}

void Agent::SetLeading(bool is_leading) {
  Post([=, this] {
    if (is_leading && leader_publisher_) return;
    leader_publisher_.reset();
    listeners_.on_leading(is_leading);
    if (is_leading) {
      leader_publisher_.emplace(*tree_node_, *store_, registry_, keyring_);
      tree_node_->Lead(Clock::now());
    } else {
      tree_node_->Follow(Clock::now());
      members_.Update({}, tree_node_->children(), Clock::now());
      registry_.SetNotes(StatusRegistry::Topic::kNodes, {});
    }
    tree_status_.ShowTree(*tree_node_, Clock::now());
  });
}

void Agent::Report(const Inventory& inventory) {
  registry_.SetProblem(StatusRegistry::Topic::kInventory, ProblemKind::kInventoryFailed,
                       inventory.error);
  Post([=, this] {
    node_report_.report = std::make_shared<const HostReport>(inventory.report);
    node_report_.port_observations = inventory.observations;
    std::vector<Guid> ports(inventory.report.ports.size());
    std::ranges::transform(inventory.report.ports, ports.begin(), &HostReport::Port::guid);
    // If the files cannot be written, the next activation fails too, and reports it.
    store_->SetOwnPorts(ports).IgnoreError();
    SendNodeReport();
  });
}

void Agent::ReportPortNames(std::string packed_names) {
  Post([this, bytes = std::make_shared<const std::string>(std::move(packed_names))] {
    node_report_.port_names = bytes;
    SendNodeReport();
  });
}

void Agent::NoteNewProblems() {
  Post([this] {
    if (leader_publisher_ && transport_) leader_publisher_->NoteNewProblems();
  });
}

Round::Result Agent::RunRound(const RoundRequest& request, EpochRecord& record,
                              std::set<Guid>& disputed) {
  if (members_.WaitForChange(nullptr, Clock::now())->size() <= 1) return Round::Result::kAgreed;
  const auto tag = std::make_shared<std::atomic<ShortDigest>>();
  Post([this, tag, next = request.next, previous = request.previous] {
    if (!leader_publisher_) return;
    if (const auto digest = leader_publisher_->Propose(next, previous.get()))
      *tag = ShortDigestOf(*digest);
  });
  rounds_since_ = std::min(rounds_since_, Clock::now());
  const Round::Result result = AwaitRound(members_, *tag, rounds_since_, request, record, disputed);
  if (result == Round::Result::kAgreed || result == Round::Result::kFailed) rounds_since_ = kNever;
  return result;
}

bool Agent::Announce(std::shared_ptr<const Map> map, const EpochRecord& record, bool installed) {
  auto promise = std::make_shared<std::promise<bool>>();
  std::future<bool> announced = promise->get_future();
  Post([&, promise = std::move(promise)] {
    promise->set_value(leader_publisher_ && leader_publisher_->Announce(map, record, installed));
  });
  try {
    return announced.get();
  } catch (const std::future_error&) {  // The task was dropped, since the daemon is stopping.
    return false;
  }
}

void Agent::SendToNode(ConnectionId to, std::string bytes) {
  Post([this, to, bytes = std::move(bytes)]() mutable { transport_->Send(to, std::move(bytes)); });
}

void Agent::Post(Task task) {
  mailbox_.Post([&](std::vector<Task>& tasks) {
    if (!is_stopped_) tasks.push_back(std::move(task));
  });
}

void Agent::Run(const std::stop_token& stop) {
  const Clock::duration max_sleep =
      std::min<Clock::duration>(kMaxWorkInterval, WatchdogInterval().value_or(1h) / 2);
  Clock::time_point wake_at;
  Clock::time_point worked_at;
  while (!stop.stop_requested()) {
    for (const Task& task : mailbox_.Take(stop, wake_at)) task();
    if (leader_publisher_) leader_publisher_->Tick(Clock::now());
    const Clock::time_point now = Clock::now();
    tree_node_->Tick(now);
    NoteParent();
    if (!tree_node_->has_coordinator()) cluster_time_ = Time();
    if (leader_publisher_ && members_version_ != tree_node_->members_version()) {
      UpdateMembership(now);
    }
    tree_status_.ShowTree(*tree_node_, now);
    if (now >= worked_at + std::min(kMinWorkInterval, max_sleep)) RunPeriodicWork(worked_at = now);
    wake_at = std::min({tree_node_->NextTick(),
                        leader_publisher_ ? leader_publisher_->NextTick() : kNever,
                        tree_status_.NextShow(now), worked_at + max_sleep});
  }
}

void Agent::UpdateMembership(Clock::time_point now) {
  members_version_ = tree_node_->members_version();
  const auto reports = members_.Update(tree_node_->Members(now), tree_node_->children(), now);
  std::vector<PortObservation> port_observations;
  for (const std::shared_ptr<const NodeReport>& report : reports) {
    port_observations.insert(port_observations.end(), report->port_observations.begin(),
                             report->port_observations.end());
    if (report->later_proof.empty()) continue;
    if (const auto later = DecodeCommitProof(report->later_proof, credential().get()); later.ok()) {
      listeners_.on_later_epoch((*later)->record.epoch, (*later)->record.at);
    }
  }
  if (!reports.empty()) listeners_.on_reports(reports.size(), port_observations);
  listeners_.on_port_names(members_.PortNames());
}

void Agent::RunPeriodicWork(Clock::time_point now) {
  const auto& active = tree_node_->active();
  if (listeners_.is_healthy()) {
    const char* role = leader_publisher_               ? "coordinator"
                       : tree_node_->has_coordinator() ? "following"
                                                       : "no coordinator";
    NotifyAlive(fmt::format("{}, epoch {}", role, active ? Raw(active->record.epoch) : 0));
  }
  tree_status_.ShowLag(*tree_node_, now);
  if (leader_publisher_) {
    registry_.SetNotes(StatusRegistry::Topic::kNodes, members_.Notes(WallTime()));
  }
  if (keyring_) {
    tree_status_.ShowCredential(*keyring_, TrustedTime());
    if (node_report_.credential_expires_at != credential()->identity().expires_at) SendNodeReport();
  }
  if (persister_) persister_->Tick(now);
  last_full_patch_.reset();
  if (std::exchange(should_trim_, false)) malloc_trim(0);
}

// The time against which credentials are checked. An agent's own clock may be wrong, so an agent
// uses the coordinator's time.
std::optional<Time> Agent::TrustedTime() const {
  const Time time = role_ == Role::kCandidate ? WallTime() : cluster_time_.load();
  return time == Time() ? std::nullopt : std::optional(time);
}

void Agent::SendNodeReport() {
  if (!node_report_.report) return;
  if (keyring_) node_report_.credential_expires_at = credential()->identity().expires_at;
  tree_node_->SetNodeReport(Share(EncodeNodeReport(node_report_)), Clock::now());
}

TreeTransport::Listeners Agent::TransportListeners() {
  return {.on_accepted =
              [this](ConnectionId connection, const Connections::Peer& peer) {
                tree_node_->OnAccepted(connection, peer.identity.role, peer.host, Clock::now());
              },
          .on_received = std::bind_front(&Agent::OnReceived, this),
          .on_closed =
              [this](ConnectionId connection, const std::string& why) {
                tree_node_->OnClosed(connection, why, Clock::now());
              },
          .now = [this] { return TrustedTime(); },
          .streams = source_.streams(),
          .peer_clusters = peer_clusters_};
}

void Agent::OnReceived(ConnectionId connection, Received received) {
  if (Message* message = std::get_if<Message>(&received)) {
    if (const auto* activate = std::get_if<mapperd::Activate>(message))
      ProveLaterEpochIfAhead(*activate->notice);
    tree_node_->OnMessage(connection, std::move(*message), Clock::now());
    NoteParent();
  } else if (ForwardedRequest* request = std::get_if<ForwardedRequest>(&received)) {
    if (const std::optional<Role> role = tree_node_->children().RoleOf(connection)) {
      listeners_.on_request(connection, *role, std::move(*request));
    }
  } else if (ForwardedReply* reply = std::get_if<ForwardedReply>(&received)) {
    if (connection == tree_node_->parent_connection().parent())
      listeners_.on_reply(std::move(*reply));
  }
}

// A coordinator whose store is new or restored may announce an epoch that this node has already
// passed. This node then sends its own signed commit notice, so that the coordinator continues
// after that epoch.
void Agent::ProveLaterEpochIfAhead(const CommitNotice& notice) {
  const auto& own = tree_node_->active();
  const bool is_ahead = own && tree_node_->has_coordinator() &&
                        (notice.record.epoch < own->record.epoch || notice.ConflictsWith(*own));
  if (is_ahead == !node_report_.later_proof.empty()) return;
  node_report_.later_proof = is_ahead ? EncodeCommitProof(*own) : "";
  SendNodeReport();
}

void Agent::NoteParent() {
  const std::optional<ConnectionId> parent = tree_node_->parent_connection().parent();
  if (std::exchange(noted_parent_, parent) != parent) listeners_.on_parent(parent);
}

void Agent::Publish(const CommitNotice& notice, bool installed) {
  const auto shown = std::pair(notice.digest, installed);
  if (std::exchange(published_, shown) != shown) {
    listeners_.on_map(store_->active(), notice.record, installed);
  }
  tree_status_.ShowCommitNotice(notice, installed);
}

absl::Status Agent::Stage(const Patch& patch) {
  should_trim_ = true;
  const bool is_full = patch.base == ShortDigest{};
  const auto base = staged_.find(patch.base);
  if (!is_full && base == staged_.end()) {
    return absl::DataLossError("the patch is for a map that this node does not have");
  }
  ASSIGN_OR_RETURN(
      staged_[ShortDigestOf(patch.digest)],
      store_->Stage(is_full ? nullptr : base->second.get(), *patch.patch, patch.digest));
  if (is_full) last_full_patch_ = patch;
  return absl::OkStatus();
}

void Agent::KeepOnly(std::span<const ShortDigest> file_sets) {
  std::erase_if(staged_,
                [&](const auto& entry) { return std::ranges::count(file_sets, entry.first) == 0; });
}

absl::StatusOr<Patch> Agent::FullPatch(ShortDigest file_set) {
  should_trim_ = true;
  if (last_full_patch_ && ShortDigestOf(last_full_patch_->digest) == file_set)
    return *last_full_patch_;
  // The coordinator's copy in memory is there even if its disk has failed.
  if (auto compiled = leader_publisher_ ? leader_publisher_->FullPatch(file_set) : std::nullopt) {
    return last_full_patch_.emplace(*std::move(compiled));
  }
  const auto found = staged_.find(file_set);
  if (found == staged_.end()) return absl::NotFoundError("that map is no longer here");
  ASSIGN_OR_RETURN(std::string bytes, found->second->FullPatch());
  return last_full_patch_.emplace(Patch{{}, found->second->digest(), Share(std::move(bytes))});
}

std::optional<Objection> Agent::Check(ShortDigest file_set) {
  for (const PortObservation& own : node_report_.port_observations) {
    const std::optional<PortObservation> mapped = staged_.at(file_set)->FindPort(own.port);
    if (const auto text = mapped ? Contradiction(own, *mapped) : std::nullopt) {
      return Objection{own.port, fmt::format("port {} {}", ToString(own.port), *text)};
    }
  }
  return std::nullopt;
}

absl::Status Agent::Activate(const std::shared_ptr<const CommitNotice>& notice) {
  const std::shared_ptr<const MapFileSet> before = store_->active();
  RETURN_IF_ERROR(
      store_->Activate(staged_.at(ShortDigestOf(notice->digest)),
                       {notice->cluster, notice->record.epoch, notice->record.at,
                        notice->confirmed_at, notice->installed, EncodeCommitProof(*notice)}));
  source_.Publish(*store_->active(), store_->metadata());
  if (persister_) persister_->NoteActivation(store_->active() != before);
  if (tree_node_->has_coordinator()) cluster_time_ = notice->confirmed_at;
  if (leader_publisher_) {
    published_ = {};  // The coordinator's own MapPublisher tells the daemon's other parts.
  } else {
    Publish(*notice, notice->installed);
  }
  return absl::OkStatus();
}

}  // namespace mapperd
