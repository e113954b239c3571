#include "tests/unit/simulation/daemon.h"

#include "tests/unit/simulation/cluster.h"

namespace mapperd::test {
namespace {

constexpr std::uint16_t kPort = 7;

template <typename Value>
Bytes BytesOf(const Value& value) {
  return std::make_shared<const std::string>(reinterpret_cast<const char*>(&value), sizeof(value));
}

}  // namespace

Bytes PatchFor(ShortDigest base, const Digest& digest) {
  return BytesOf(Raw(base) ^ Raw(ShortDigestOf(digest)));
}

NodeReport NodeReport::From(const Bytes& bytes) {
  NodeReport node_report;
  std::memcpy(static_cast<void*>(&node_report), bytes->data(), sizeof(node_report));
  return node_report;
}

Instant Daemon::now() const { return cluster_.stage.now(); }
Network::Host& Daemon::host() { return cluster_.network.host(index_); }

void Daemon::Start() {
  if (tree_node_) return;
  id_ = MemberId{cluster_.stage.Random()};
  host().listener = this;
  host().is_powered_off = false;
  if (active_ && !IsSound(ShortDigestOf(active_->digest))) active_.reset();
  std::erase_if(file_sets_, [&](const auto& held) {
    return !active_ || held.first != ShortDigestOf(active_->digest);
  });
  TreeNode::Self self{.id = id_, .role = role_, .port = kPort, .protocols = flaws.protocols};
  for (int i = 0; i < cluster_.candidates(); ++i) {
    self.candidates.push_back(fmt::format("{}:{}", i, kPort));
  }
  tree_node_.emplace(*this, self, active_,
                     cluster_.stage.Has(Plant::kForgetMinEpoch) ? Epoch{} : highest_.epoch);
  if (role_ == Role::kCandidate) candidate_ = std::make_shared<Candidate>(cluster_, *this);
  SendReport();
}

void Daemon::Crash(bool loses_power, Loss loss) {
  if (!tree_node_) return;
  for (const ConnectionId connection : std::vector(host().links)) {
    if (loses_power) cluster_.network.Break(connection, false, false);
    Close(connection);
  }
  if (candidate_) cluster_.etcd.Forget(index_);
  candidate_.reset();
  tree_node_.reset();
  host().listener = nullptr;
  host().is_powered_off = loses_power;
  Resume();
  if (loss != Loss::kNothing) active_.reset();
  if (loss == Loss::kDisk) highest_ = {};
}

void Daemon::Pause() { host().is_paused = is_running(); }

void Daemon::Resume() {
  if (!std::exchange(host().is_paused, false)) return;
  // The node's timers race with the messages that have queued up.
  cluster_.network.Retry();
  cluster_.stage.After(cluster_.stage.UpTo(500us), [this] { Wake(); });
}

void Daemon::SendReport() {
  if (!tree_node_ || host().is_paused) return;
  tree_node_->SetNodeReport(BytesOf(NodeReport{index_, ++report_version_, later_epoch_}), now());
  Wake();
}

void Daemon::DamageFileSets() {
  for (auto& [tag, is_sound] : file_sets_) is_sound = false;
}

void Daemon::Wake() {
  if (!tree_node_ || host().is_paused) return;
  test::Stage& stage = cluster_.stage;
  ++wakes_;
  if (!stage.Has(Plant::kNoTick)) tree_node_->Tick(now());
  while (candidate_ && candidate_->Step()) tree_node_->Tick(now());
  due_ = std::min(tree_node_->NextTick(), candidate_ ? candidate_->NextStep() : tree::kNoTime);
  stage.Require(due_ > now(), "a timer spins", index_);
  if (tree_node_->children().size() > tree::kFanOut || candidate_) {
    const std::vector<ConnectionId> links = tree_node_->children().connections();
    const std::size_t candidates = std::ranges::count_if(links, [&](ConnectionId connection) {
      return cluster_.network.PeerOf(connection) < cluster_.candidates();
    });
    const std::size_t limit = tree_node_->is_leading() ? cluster_.candidates() - 1 : 0;
    stage.Require(links.size() - candidates <= tree::kFanOut && candidates <= limit,
                  "a node has too many children", index_);
  }
  SetTimer();
}

void Daemon::SetTimer() {
  if (due_ >= timer_at_) return;
  timer_at_ = due_;
  cluster_.stage.At(due_, [this] {
    if (timer_at_ > now()) return;
    timer_at_ = tree::kNoTime;
    due_ <= now() ? Wake() : SetTimer();
  });
}

ConnectionId Daemon::Dial(const std::string& address) {
  return cluster_.network.Dial(index_, std::stoi(address));
}

void Daemon::Send(ConnectionId connection, const Message& message) {
  Message sent = message;
  if (flaws.alters_patches) {
    if (ProposeMessage* offer = std::get_if<ProposeMessage>(&sent)) offer->patch = BytesOf(0);
    if (Patches* patches = std::get_if<Patches>(&sent)) {
      for (Patch& patch : patches->patches) patch.patch = BytesOf(0);
    }
  }
  cluster_.network.Send(connection, std::move(sent));
}

void Daemon::Close(ConnectionId connection) { cluster_.network.Close(connection); }

bool Daemon::IsSound(ShortDigest file_set) const {
  const auto found = file_sets_.find(file_set);
  return found != file_sets_.end() && found->second;
}

absl::Status Daemon::Stage(const Patch& patch) {
  if (patch.base != ShortDigest{} && !IsSound(patch.base))
    return absl::NotFoundError("a damaged base");
  if (*patch.patch != *PatchFor(patch.base, patch.digest)) return absl::DataLossError("bad");
  if (flaws.has_full_disk) return absl::ResourceExhaustedError("no space left");
  file_sets_[ShortDigestOf(patch.digest)] = true;
  cluster_.file_set(ShortDigestOf(patch.digest)).staged_by.insert(id_);
  return absl::OkStatus();
}

void Daemon::KeepOnly(std::span<const ShortDigest> file_sets) {
  std::erase_if(file_sets_,
                [&](const auto& held) { return std::ranges::count(file_sets, held.first) == 0; });
}

absl::StatusOr<Patch> Daemon::FullPatch(ShortDigest file_set) {
  if (!IsSound(file_set) && !(candidate_ && candidate_->HasCompiled(file_set))) {
    return absl::NotFoundError("no such file set");
  }
  const Digest& digest = cluster_.file_set(file_set).digest;
  return Patch{.digest = digest, .patch = PatchFor({}, digest)};
}

std::optional<Objection> Daemon::Check(ShortDigest file_set) {
  cluster_.stage.Require(HasStaged(file_set), "a file set is checked before it is staged", index_);
  return flaws.objects ? std::optional(Objection{Guid{1}, "its port is down"}) : std::nullopt;
}

absl::Status Daemon::Activate(const std::shared_ptr<const CommitNotice>& notice) {
  test::Stage& stage = cluster_.stage;
  const ShortDigest tag = ShortDigestOf(notice->digest);
  stage.Require(HasStaged(tag), "a file set is activated before it is staged", index_);
  stage.Require(cluster_.etcd.HasCommitted(notice->record.epoch),
                "a map is activated before its commit", index_);
  stage.Require(cluster_.etcd.Find(cluster_.file_set(tag).map), "one epoch has two maps", index_);
  stage.Require(notice->record.epoch >= highest_.epoch, "an epoch has gone back", index_);
  if (flaws.has_full_disk) return absl::ResourceExhaustedError("no space left");
  if (!IsSound(tag)) return absl::FailedPreconditionError("a damaged file");
  active_ = notice;
  highest_ = {notice->record.epoch, notice->record.at};
  return absl::OkStatus();
}

void Daemon::OnAccepted(ConnectionId connection, int dialer) {
  const Role role =
      cluster_.stage.Has(Plant::kTrustAnyRole) ? Role::kCandidate : cluster_.daemon(dialer).role();
  tree_node_->OnAccepted(connection, role, std::to_string(dialer), now());
  Wake();
}

// Like the real agent, a node reports its own epoch if the coordinator announces an older epoch.
void Daemon::CompareEpochs(const EpochRecord& announced) {
  const bool is_ahead = announced.epoch < highest_.epoch ||
                        (announced.epoch == highest_.epoch && announced.at != highest_.changed_at);
  if (!is_ahead || !tree_node_->has_coordinator() || later_epoch_.epoch == highest_.epoch) return;
  later_epoch_ = highest_;
  tree_node_->SetNodeReport(BytesOf(NodeReport{index_, ++report_version_, later_epoch_}), now());
}

void Daemon::OnMessage(ConnectionId connection, Message message) {
  if (const auto* activate = std::get_if<mapperd::Activate>(&message)) {
    CompareEpochs(activate->notice->record);
  }
  tree_node_->OnMessage(connection, std::move(message), now());
  Wake();
}

void Daemon::OnClosed(ConnectionId connection) {
  tree_node_->OnClosed(connection, "the connection has closed", now());
  Wake();
}

}  // namespace mapperd::test
