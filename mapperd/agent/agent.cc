#include "mapperd/agent/agent.h"

#include <malloc.h>

#include <future>

#include "common/base/mailbox.h"
#include "common/base/random.h"
#include "common/base/systemd.h"
#include "common/base/task_queue.h"
#include "fmt/core.h"
#include "mapperd/agent/leader_publisher.h"
#include "mapperd/agent/map_persister.h"
#include "mapperd/agent/request_forwarder.h"
#include "mapperd/agent/run_round.h"
#include "mapperd/agent/tree_status.h"
#include "mapperd/agent/tree_transport.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

// Chores ride on a wake-up that happens anyway, if there is one between these two.
constexpr Clock::duration kChoresEarliest = 4s;
constexpr Clock::duration kChoresLatest = tree::kBeat + 4s;

std::string ListenAddress(const Settings& settings) {
  const std::string& first = settings.candidates.front();
  return settings.listen.empty() ? "[::]" + first.substr(first.rfind(':')) : settings.listen;
}

absl::Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

class TreeAgent final : public Agent, TreeIo {
 public:
  explicit TreeAgent(Parts parts)
      : settings_(parts.settings),
        keyring_(parts.keyring),
        role_(keyring_ ? keyring_->current()->identity().role : Role::kCandidate),
        registry_(parts.registry),
        source_(parts.source),
        foreign_(parts.foreign),
        archive_(std::move(parts.shelf)),
        tree_status_(registry_,
                     keyring_ ? keyring_->current()->identity().name : settings_.host_name),
        forwarder_(
            [this](ConnectionId link, std::string bytes) { links_->Send(link, std::move(bytes)); },
            std::bind_front(&TreeAgent::Serve, this)) {
    if (parts.saves) persister_.emplace(settings_.state_dir, archive_.shelf(), registry_);
  }
  ~TreeAgent() override { Stop(); }

  absl::Status Start(Listeners listeners) override {
    listeners_ = std::move(listeners);
    if (keyring_) {
      auto links = TreeTransport::Start(ListenAddress(settings_), *keyring_,
                                        std::bind_front(&TreeAgent::Post, this), LinkListeners());
      if (!links.ok()) return links.status();
      links_ = *std::move(links);
    }
    // A map that this cluster has not signed is none of ours, and its epoch says nothing.
    const MapFileStore& shelf = archive_.shelf();
    auto last = OpenProof(shelf.label().proof, credential().get()).value_or(nullptr);
    if (!shelf.active() || (last && last->digest != shelf.active()->digest())) last = nullptr;
    if (last) source_.Publish(*shelf.active(), shelf.label());
    tree_node_.emplace(
        static_cast<TreeIo&>(*this),
        TreeNode::Self{MemberId{RandomNumber()}, role_, links_ ? links_->port() : std::uint16_t{0},
                       settings_.candidates},
        last, last ? last->record.epoch : Epoch{});
    if (last && (role_ == Role::kAgent || !settings_.etcd.empty())) {
      Publish(*last, shelf.label().installed);
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
    return absl::OkStatus();
  }

  void Stop() override {
    thread_ = {};
    std::vector<Task> dropped;
    mailbox_.Post([&](std::vector<Task>& tasks) {
      is_stopped_ = true;
      dropped.swap(tasks);
    });
    forwarder_.SetParent(std::nullopt);
    reader_.reset();
    changer_.reset();
    links_.reset();
    if (persister_) persister_->Finish();
  }

  void SetLeading(bool is_leading) override {
    Post([=, this] {
      if (is_leading && leader_publisher_) return;
      leader_publisher_.reset();
      archive_.DropPrints();
      if (is_leading) {
        leader_publisher_.emplace(*tree_node_, archive_, registry_, keyring_);
        tree_node_->Lead(Clock::now());
        listeners_.on_lead();
      } else {
        tree_node_->Follow(Clock::now());
        members_.Update({}, tree_node_->brood(), Clock::now());
        registry_.SetNotes(StatusRegistry::Topic::kNodes, {});
      }
      tree_status_.ShowTree(*tree_node_, Clock::now());
    });
  }

  void Report(const Inventory& inventory) override {
    registry_.SetProblem(StatusRegistry::Topic::kInventory, ProblemKind::kInventoryFailed,
                         inventory.error);
    Post([=, this] {
      intro_.report = std::make_shared<const HostReport>(inventory.report);
      intro_.sightings = inventory.observations;
      std::vector<Guid> ports(inventory.report.ports.size());
      std::ranges::transform(inventory.report.ports, ports.begin(), &HostReport::Port::guid);
      archive_.SetOwnPorts(std::move(ports)).IgnoreError();  // The next activation will say.
      Introduce();
    });
  }

  void ReportHoldings(std::string holdings) override {
    Post([this, bytes = std::make_shared<const std::string>(std::move(holdings))] {
      intro_.holdings = bytes;
      Introduce();
    });
  }

  void NoteNewProblems() override {
    Post([this] {
      if (leader_publisher_ && links_) leader_publisher_->NoteNewProblems();
    });
  }

  absl::Status RunRound(const RoundRequest& request, EpochRecord& record,
                        std::set<Guid>& disputed) override {
    if (members_.WaitForChange(nullptr, Clock::now())->size() <= 1) return absl::OkStatus();
    const auto tag = std::make_shared<std::atomic<ShortDigest>>();
    Post([this, tag, next = request.next, previous = request.previous] {
      if (leader_publisher_) *tag = leader_publisher_->Propose(next, previous.get());
    });
    convening_since_ = std::min(convening_since_, Clock::now());
    absl::Status status = AwaitRound(members_, *tag, convening_since_, request, record, disputed);
    if (!absl::IsCancelled(status)) convening_since_ = kNever;
    return status;
  }

  bool Announce(std::shared_ptr<const Map> map, const EpochRecord& record,
                bool installed) override {
    return Await<bool>([&](const auto& done) {
             done(leader_publisher_ && leader_publisher_->Announce(map, record, installed));
           })
        .value_or(false);
  }

  absl::StatusOr<std::string> Ask(ForwardedRequest errand) override {
    return Await<std::string>(
        [&](const auto& done) { forwarder_.Run(std::move(errand), done, Clock::now()); });
  }

  void Ask(ForwardedRequest errand, Done done) override {
    Post([this, errand = std::move(errand), done = std::move(done)] {
      forwarder_.Run(errand, done, Clock::now());
    });
  }

  std::vector<std::shared_ptr<const HostReport>> Reports() const override {
    return members_.Reports();
  }
  std::vector<NodeStatus> Nodes(const Map& map) const override {
    return members_.Nodes(map, Clock::now());
  }

 private:
  using Task = std::function<void()>;

  std::shared_ptr<const Credential> credential() const {
    return keyring_ ? keyring_->current() : nullptr;
  }

  void Post(Task task) {
    mailbox_.Post([&](std::vector<Task>& tasks) {
      if (!is_stopped_) tasks.push_back(std::move(task));
    });
  }

  // Runs `start` on the agent's thread, and waits until it or its successors have called `done`.
  template <typename T>
  absl::StatusOr<T> Await(std::function<void(std::function<void(absl::StatusOr<T>)>)> start) {
    auto promise = std::make_shared<std::promise<absl::StatusOr<T>>>();
    auto result = promise->get_future();
    Post([&start, promise = std::move(promise)] {
      start([promise](absl::StatusOr<T> value) { promise->set_value(std::move(value)); });
    });
    try {
      return result.get();
    } catch (const std::future_error&) {  // The task was dropped.
      return Stopping();
    }
  }

  void Run(const std::stop_token& stop) {
    const Clock::duration most_sleep =
        std::min<Clock::duration>(kChoresLatest, WatchdogInterval().value_or(1h) / 2);
    Clock::time_point wake_at;
    Clock::time_point chores_at;
    while (!stop.stop_requested()) {
      for (const Task& task : mailbox_.Take(stop, wake_at)) task();
      if (leader_publisher_) leader_publisher_->Tick(Clock::now());
      const Clock::time_point now = Clock::now();
      tree_node_->Tick(now);
      forwarder_.SetParent(tree_node_->uplink().parent());
      if (!tree_node_->is_led()) cluster_time_ = Time();
      if (leader_publisher_ && std::exchange(rostered_, tree_node_->members_version()) != rostered_)
        TakeRoll(now);
      tree_status_.ShowTree(*tree_node_, now);
      if (now >= chores_at + std::min(kChoresEarliest, most_sleep)) DoChores(chores_at = now);
      wake_at = std::min({tree_node_->NextTick(),
                          leader_publisher_ ? leader_publisher_->NextTick() : kNever,
                          tree_status_.NextShow(now), chores_at + most_sleep});
    }
  }

  void TakeRoll(Clock::time_point now) {
    const auto intros = members_.Update(tree_node_->Members(now), tree_node_->brood(), now);
    std::vector<PortObservation> sightings;
    for (const std::shared_ptr<const NodeReport>& intro : intros) {
      sightings.insert(sightings.end(), intro->sightings.begin(), intro->sightings.end());
      if (intro->later_proof.empty()) continue;
      if (const auto later = OpenProof(intro->later_proof, credential().get()); later.ok()) {
        listeners_.on_later_epoch((*later)->record.epoch, (*later)->record.at);
      }
    }
    if (!intros.empty()) listeners_.on_reports(intros.size(), sightings);
    listeners_.on_holdings(members_.Holdings());
  }

  void DoChores(Clock::time_point now) {
    const auto& active = tree_node_->active();
    if (listeners_.is_healthy()) {
      const char* role = leader_publisher_      ? "coordinator"
                         : tree_node_->is_led() ? "following"
                                                : "no coordinator";
      TellAlive(fmt::format("{}, epoch {}", role, active ? Raw(active->record.epoch) : 0));
    }
    forwarder_.Expire(now);
    tree_status_.ShowLag(*tree_node_, now);
    if (leader_publisher_)
      registry_.SetNotes(StatusRegistry::Topic::kNodes, members_.Notes(WallTime()));
    if (keyring_) {
      tree_status_.ShowCredential(*keyring_, TrustedTime());
      if (intro_.credential_expires_at != credential()->identity().expires_at) Introduce();
    }
    if (persister_) persister_->Tick(now);
    archive_.DropCache();
    if (std::exchange(has_worked_, false)) malloc_trim(0);
  }

  // An agent's own clock may say anything, so it goes by the coordinator's.
  std::optional<Time> TrustedTime() const {
    const Time time = role_ == Role::kCandidate ? WallTime() : cluster_time_.load();
    return time == Time() ? std::nullopt : std::optional(time);
  }

  void Introduce() {
    if (!intro_.report) return;
    if (keyring_) intro_.credential_expires_at = credential()->identity().expires_at;
    tree_node_->Introduce(std::make_shared<const std::string>(EncodeIntro(intro_)), Clock::now());
  }

  TreeTransport::Listeners LinkListeners() {
    return {.on_accepted =
                [this](ConnectionId link, const Connections::Peer& peer) {
                  tree_node_->OnAccepted(link, peer.identity.role, peer.host, Clock::now());
                },
            .on_received = std::bind_front(&TreeAgent::Hear, this),
            .on_closed =
                [this](ConnectionId link, const std::string& why) {
                  tree_node_->OnClosed(link, why, Clock::now());
                },
            .now = [this] { return TrustedTime(); },
            .streams = source_.streams(),
            .foreign = foreign_};
  }

  void Hear(ConnectionId link, Received received) {
    if (Message* message = std::get_if<Message>(&received)) {
      if (const auto* activate = std::get_if<mapperd::Activate>(message)) Weigh(*activate->verdict);
      tree_node_->OnMessage(link, std::move(*message), Clock::now());
      forwarder_.SetParent(tree_node_->uplink().parent());
    } else if (ForwardedRequest* errand = std::get_if<ForwardedRequest>(&received)) {
      if (const std::optional<Role> role = tree_node_->brood().RoleOf(link)) {
        forwarder_.OnErrand(link, *role, std::move(*errand), Clock::now());
      }
    } else if (ForwardedReply* reply = std::get_if<ForwardedReply>(&received)) {
      if (link == tree_node_->uplink().parent()) forwarder_.OnReply(std::move(*reply));
    }
  }

  // A store that is new or was restored must get past our epoch, and our verdict proves that one.
  void Weigh(const CommitNotice& verdict) {
    const auto& own = tree_node_->active();
    const bool is_ahead = own && tree_node_->is_led() &&
                          (verdict.record.epoch < own->record.epoch || verdict.Rivals(*own));
    if (is_ahead == !intro_.later_proof.empty()) return;
    intro_.later_proof = is_ahead ? ProofOf(*own) : "";
    Introduce();
  }

  bool Serve(const ForwardedRequest& errand, const RequestForwarder::Done& done) {
    if (!leader_publisher_ &&
        (errand.kind != ForwardedRequest::Kind::kHistory || role_ == Role::kAgent))
      return false;
    if (errand.IsPetition()) {
      listeners_.on_petition(errand.request, [this, done](absl::StatusOr<std::string> reply) {
        Post([done, reply = std::move(reply)]() mutable { done(std::move(reply)); });
      });
      return true;
    }
    TaskQueue& worker = errand.kind == ForwardedRequest::Kind::kApply ? *changer_ : *reader_;
    if (!worker.Add(
            [=, this] { Post([done, reply = listeners_.serve(errand)] { done(reply); }); })) {
      done(absl::ResourceExhaustedError("the coordinator has too many requests; try again"));
    }
    return true;
  }

  void Publish(const CommitNotice& verdict, bool installed) {
    const auto shown = std::pair(verdict.digest, installed);
    if (std::exchange(published_, shown) != shown) {
      listeners_.on_map(archive_.shelf().active(), verdict.record, installed);
    }
    tree_status_.ShowVerdict(verdict, installed);
  }

  ConnectionId Dial(const std::string& address) override { return links_->Dial(address); }
  void Send(ConnectionId link, const Message& message) override { links_->Send(link, message); }
  void Close(ConnectionId link) override { links_->Close(link); }
  absl::Status Stage(const Patch& parcel) override {
    has_worked_ = true;
    return archive_.Stage(parcel);
  }
  void KeepOnly(std::span<const ShortDigest> editions) override { archive_.KeepOnly(editions); }
  absl::StatusOr<Patch> Whole(ShortDigest edition) override {
    has_worked_ = true;
    return archive_.Whole(edition);
  }
  std::optional<Objection> Check(ShortDigest edition) override {
    return archive_.Check(edition, intro_.sightings);
  }
  absl::Status Activate(const std::shared_ptr<const CommitNotice>& verdict) override {
    const std::shared_ptr<const MapFileSet> before = archive_.shelf().active();
    absl::Status status = archive_.Activate(
        verdict->digest, {verdict->cluster, verdict->record.epoch, verdict->record.at,
                          verdict->confirmed_at, verdict->installed, ProofOf(*verdict)});
    if (!status.ok()) return status;
    source_.Publish(*archive_.shelf().active(), archive_.shelf().label());
    if (persister_) persister_->NoteActivation(archive_.shelf().active() != before);
    if (tree_node_->is_led()) cluster_time_ = verdict->confirmed_at;
    if (leader_publisher_) {
      published_ = {};
    } else {
      Publish(*verdict, verdict->installed);
    }
    return status;
  }

  const Settings settings_;
  Keyring* const keyring_;
  const Role role_;
  StatusRegistry& registry_;
  MapSource& source_;
  Connections::Foreign* const foreign_;
  Listeners listeners_;
  Mailbox<std::vector<Task>> mailbox_;
  bool is_stopped_ = false;  // Under the mailbox's lock.
  std::atomic<Time> cluster_time_ = Time();
  Membership members_;
  Clock::time_point convening_since_ = kNever;  // The coordinator's thread has it.

  // The agent's own thread has these.
  MapFileArchive archive_;
  TreeStatus tree_status_;
  RequestForwarder forwarder_;
  std::unique_ptr<TreeTransport> links_;  // Null for a daemon that is alone.
  std::optional<TreeNode> tree_node_;
  std::optional<LeaderPublisher> leader_publisher_;  // While it leads.
  std::optional<MapPersister> persister_;            // Unless the node has no state_dir.
  NodeReport intro_{.release = MAPPERD_VERSION, .protocol = Protocols().newest};
  std::uint64_t rostered_ = 0;
  std::pair<Digest, bool> published_;
  bool has_worked_ = false;  // On large buffers, which the allocator should now give back.

  std::optional<TaskQueue> reader_{64};
  std::optional<TaskQueue> changer_{16};
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Agent> Agent::Create(Parts parts) {
  return std::make_unique<TreeAgent>(std::move(parts));
}

}  // namespace mapperd
