#include "mapperd/cluster/agent.h"

#include <malloc.h>

#include <future>

#include "fmt/core.h"
#include "mapperd/cluster/bulletin.h"
#include "mapperd/cluster/chair.h"
#include "mapperd/cluster/convene.h"
#include "mapperd/cluster/errands.h"
#include "mapperd/cluster/saver.h"
#include "mapperd/cluster/switchboard.h"
#include "mapperd/host/mailbox.h"
#include "mapperd/host/random.h"
#include "mapperd/host/supervisor.h"
#include "mapperd/host/worker.h"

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

class TreeAgent final : public Agent, World {
 public:
  explicit TreeAgent(Parts parts)
      : settings_(parts.settings),
        keyring_(parts.keyring),
        role_(keyring_ ? keyring_->current()->identity().role : Role::kCandidate),
        board_(parts.board),
        source_(parts.source),
        foreign_(parts.foreign),
        archive_(std::move(parts.shelf)),
        bulletin_(board_, keyring_ ? keyring_->current()->identity().name : settings_.host_name),
        errands_([this](LinkId link, std::string bytes) { links_->Send(link, std::move(bytes)); },
                 std::bind_front(&TreeAgent::Serve, this)) {
    if (parts.saves) saver_.emplace(settings_.state_dir, archive_.shelf(), board_);
  }
  ~TreeAgent() override { Stop(); }

  absl::Status Start(Listeners listeners) override {
    listeners_ = std::move(listeners);
    if (keyring_) {
      auto links = Switchboard::Start(ListenAddress(settings_), *keyring_,
                                      std::bind_front(&TreeAgent::Post, this), LinkListeners());
      if (!links.ok()) return links.status();
      links_ = *std::move(links);
    }
    // A map that this cluster has not signed is none of ours, and its epoch says nothing.
    const Shelf& shelf = archive_.shelf();
    auto last = OpenProof(shelf.label().proof, credential().get()).value_or(nullptr);
    if (!shelf.active() || (last && last->digest != shelf.active()->digest())) last = nullptr;
    if (last) source_.Publish(*shelf.active(), shelf.label());
    relay_.emplace(static_cast<World&>(*this),
                   Relay::Self{MemberId{RandomNumber()}, role_,
                               links_ ? links_->port() : std::uint16_t{0}, settings_.candidates},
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
    errands_.SetParent(std::nullopt);
    reader_.reset();
    changer_.reset();
    links_.reset();
    if (saver_) saver_->Finish();
  }

  void SetLeading(bool is_leading) override {
    Post([=, this] {
      if (is_leading && chair_) return;
      chair_.reset();
      archive_.DropPrints();
      if (is_leading) {
        chair_.emplace(*relay_, archive_, board_, keyring_);
        relay_->Lead(Clock::now());
        listeners_.on_lead();
      } else {
        relay_->Follow(Clock::now());
        roster_.Update({}, relay_->brood(), Clock::now());
        board_.SetNotes(Board::Topic::kNodes, {});
      }
      bulletin_.ShowTree(*relay_, Clock::now());
    });
  }

  void Report(const Inventory& inventory) override {
    board_.SetProblem(Board::Topic::kInventory, inventory.trouble);
    Post([=, this] {
      intro_.report = std::make_shared<const HostReport>(inventory.report);
      intro_.sightings = inventory.sightings;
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
      if (chair_ && links_) chair_->NoteNewProblems();
    });
  }

  absl::Status Convene(const Motion& motion, EpochRecord& record,
                       std::set<Guid>& disputed) override {
    if (roster_.WaitForChange(nullptr, Clock::now())->size() <= 1) return absl::OkStatus();
    const auto tag = std::make_shared<std::atomic<Tag>>();
    Post([this, tag, next = motion.next, previous = motion.previous] {
      if (chair_) *tag = chair_->Propose(next, previous.get());
    });
    convening_since_ = std::min(convening_since_, Clock::now());
    absl::Status status = AwaitRound(roster_, *tag, convening_since_, motion, record, disputed);
    if (!absl::IsCancelled(status)) convening_since_ = kNever;
    return status;
  }

  bool Announce(std::shared_ptr<const Map> map, const EpochRecord& record,
                bool installed) override {
    return Await<bool>(
               [&](const auto& done) { done(chair_ && chair_->Announce(map, record, installed)); })
        .value_or(false);
  }

  absl::StatusOr<std::string> Ask(Errand errand) override {
    return Await<std::string>(
        [&](const auto& done) { errands_.Run(std::move(errand), done, Clock::now()); });
  }

  void Ask(Errand errand, Done done) override {
    Post([this, errand = std::move(errand), done = std::move(done)] {
      errands_.Run(errand, done, Clock::now());
    });
  }

  std::vector<std::shared_ptr<const HostReport>> Reports() const override {
    return roster_.Reports();
  }
  std::vector<NodeStatus> Nodes(const Map& map) const override {
    return roster_.Nodes(map, Clock::now());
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
      if (chair_) chair_->Tick(Clock::now());
      const Clock::time_point now = Clock::now();
      relay_->Tick(now);
      errands_.SetParent(relay_->uplink().parent());
      if (!relay_->is_led()) cluster_time_ = Time();
      if (chair_ && std::exchange(rostered_, relay_->members_version()) != rostered_) TakeRoll(now);
      bulletin_.ShowTree(*relay_, now);
      if (now >= chores_at + std::min(kChoresEarliest, most_sleep)) DoChores(chores_at = now);
      wake_at = std::min({relay_->NextTick(), chair_ ? chair_->NextTick() : kNever,
                          bulletin_.NextShow(now), chores_at + most_sleep});
    }
  }

  void TakeRoll(Clock::time_point now) {
    const auto intros = roster_.Update(relay_->Members(now), relay_->brood(), now);
    std::vector<PortSighting> sightings;
    for (const std::shared_ptr<const Intro>& intro : intros) {
      sightings.insert(sightings.end(), intro->sightings.begin(), intro->sightings.end());
      if (intro->later_proof.empty()) continue;
      if (const auto later = OpenProof(intro->later_proof, credential().get()); later.ok()) {
        listeners_.on_later_epoch((*later)->record.epoch, (*later)->record.at);
      }
    }
    if (!intros.empty()) listeners_.on_reports(intros.size(), sightings);
    listeners_.on_holdings(roster_.Holdings());
  }

  void DoChores(Clock::time_point now) {
    const auto& active = relay_->active();
    if (listeners_.is_healthy()) {
      const char* role = chair_ ? "coordinator" : relay_->is_led() ? "following" : "no coordinator";
      TellAlive(fmt::format("{}, epoch {}", role, active ? Raw(active->record.epoch) : 0));
    }
    errands_.Expire(now);
    bulletin_.ShowLag(*relay_, now);
    if (chair_) board_.SetNotes(Board::Topic::kNodes, roster_.Notes(WallTime()));
    if (keyring_) {
      bulletin_.ShowCredential(*keyring_, TrustedTime());
      if (intro_.credential_expires_at != credential()->identity().expires_at) Introduce();
    }
    if (saver_) saver_->Tick(now);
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
    relay_->Introduce(std::make_shared<const std::string>(EncodeIntro(intro_)), Clock::now());
  }

  Switchboard::Listeners LinkListeners() {
    return {
        .on_accepted =
            [this](LinkId link, const Links::Peer& peer) {
              relay_->OnAccepted(link, peer.identity.role, peer.host, Clock::now());
            },
        .on_received = std::bind_front(&TreeAgent::Hear, this),
        .on_closed = [this](LinkId link,
                            const std::string& why) { relay_->OnClosed(link, why, Clock::now()); },
        .now = [this] { return TrustedTime(); },
        .streams = source_.streams(),
        .foreign = foreign_};
  }

  void Hear(LinkId link, Received received) {
    if (Message* message = std::get_if<Message>(&received)) {
      if (const auto* activate = std::get_if<mapperd::Activate>(message)) Weigh(*activate->verdict);
      relay_->OnMessage(link, std::move(*message), Clock::now());
      errands_.SetParent(relay_->uplink().parent());
    } else if (Errand* errand = std::get_if<Errand>(&received)) {
      if (const std::optional<Role> role = relay_->brood().RoleOf(link)) {
        errands_.OnErrand(link, *role, std::move(*errand), Clock::now());
      }
    } else if (ErrandReply* reply = std::get_if<ErrandReply>(&received)) {
      if (link == relay_->uplink().parent()) errands_.OnReply(std::move(*reply));
    }
  }

  // A store that is new or was restored must get past our epoch, and our verdict proves that one.
  void Weigh(const Verdict& verdict) {
    const auto& own = relay_->active();
    const bool is_ahead = own && relay_->is_led() &&
                          (verdict.record.epoch < own->record.epoch || verdict.Rivals(*own));
    if (is_ahead == !intro_.later_proof.empty()) return;
    intro_.later_proof = is_ahead ? ProofOf(*own) : "";
    Introduce();
  }

  bool Serve(const Errand& errand, const Errands::Done& done) {
    if (!chair_ && (errand.kind != Errand::Kind::kHistory || role_ == Role::kAgent)) return false;
    if (errand.IsPetition()) {
      listeners_.on_petition(errand.request, [this, done](absl::StatusOr<std::string> reply) {
        Post([done, reply = std::move(reply)]() mutable { done(std::move(reply)); });
      });
      return true;
    }
    Worker& worker = errand.kind == Errand::Kind::kApply ? *changer_ : *reader_;
    if (!worker.Add(
            [=, this] { Post([done, reply = listeners_.serve(errand)] { done(reply); }); })) {
      done(absl::ResourceExhaustedError("the coordinator has too many requests; try again"));
    }
    return true;
  }

  void Publish(const Verdict& verdict, bool installed) {
    const auto shown = std::pair(verdict.digest, installed);
    if (std::exchange(published_, shown) != shown) {
      listeners_.on_map(archive_.shelf().active(), verdict.record, installed);
    }
    bulletin_.ShowVerdict(verdict, installed);
  }

  LinkId Dial(const std::string& address) override { return links_->Dial(address); }
  void Send(LinkId link, const Message& message) override { links_->Send(link, message); }
  void Close(LinkId link) override { links_->Close(link); }
  absl::Status Stage(const Parcel& parcel) override {
    has_worked_ = true;
    return archive_.Stage(parcel);
  }
  void KeepOnly(std::span<const Tag> editions) override { archive_.KeepOnly(editions); }
  absl::StatusOr<Parcel> Whole(Tag edition) override {
    has_worked_ = true;
    return archive_.Whole(edition);
  }
  std::optional<Objection> Check(Tag edition) override {
    return archive_.Check(edition, intro_.sightings);
  }
  absl::Status Activate(const std::shared_ptr<const Verdict>& verdict) override {
    const std::shared_ptr<const Edition> before = archive_.shelf().active();
    absl::Status status = archive_.Activate(
        verdict->digest, {verdict->cluster, verdict->record.epoch, verdict->record.at,
                          verdict->confirmed_at, verdict->installed, ProofOf(*verdict)});
    if (!status.ok()) return status;
    source_.Publish(*archive_.shelf().active(), archive_.shelf().label());
    if (saver_) saver_->NoteActivation(archive_.shelf().active() != before);
    if (relay_->is_led()) cluster_time_ = verdict->confirmed_at;
    if (chair_) {
      published_ = {};
    } else {
      Publish(*verdict, verdict->installed);
    }
    return status;
  }

  const Settings settings_;
  Keyring* const keyring_;
  const Role role_;
  Board& board_;
  MapSource& source_;
  Links::Foreign* const foreign_;
  Listeners listeners_;
  Mailbox<std::vector<Task>> mailbox_;
  bool is_stopped_ = false;  // Under the mailbox's lock.
  std::atomic<Time> cluster_time_ = Time();
  Roster roster_;
  Clock::time_point convening_since_ = kNever;  // The coordinator's thread has it.

  // The agent's own thread has these.
  Archive archive_;
  Bulletin bulletin_;
  Errands errands_;
  std::unique_ptr<Switchboard> links_;  // Null for a daemon that is alone.
  std::optional<Relay> relay_;
  std::optional<Chair> chair_;  // While it leads.
  std::optional<Saver> saver_;  // Unless the node has no state_dir.
  Intro intro_{.release = MAPPERD_VERSION, .protocol = Protocols().newest};
  std::uint64_t rostered_ = 0;
  std::pair<Digest, bool> published_;
  bool has_worked_ = false;  // On large buffers, which the allocator should now give back.

  std::optional<Worker> reader_{64};
  std::optional<Worker> changer_{16};
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Agent> Agent::Create(Parts parts) {
  return std::make_unique<TreeAgent>(std::move(parts));
}

}  // namespace mapperd
