#include "mapperd/agent/membership.h"

#include <map>

#include "common/base/clock.h"
#include "core/fabric/hosts.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::size_t kSpareEntries = 1024;
constexpr std::size_t kMaxNamed = 8;  // Silent nodes, and objections, in a record.
constexpr std::chrono::milliseconds kFaultPollInterval{5};

bool DifferOnlyInPortNames(NodeReport before, const NodeReport& after) {
  if (!before.port_names && !after.port_names) return false;
  before.port_names = after.port_names;
  return EncodeNodeReport(before) == EncodeNodeReport(after);
}

void RecordAnswers(const Round& round, absl::FunctionRef<std::string(MemberId)> name_of,
                   EpochRecord& record, std::set<Guid>& disputed) {
  record.asked = round.asked().size();
  record.acknowledged = round.acknowledged();
  for (const auto& [id, member] : round.asked()) {
    if (!round.HasAnswered(member)) {
      if (record.silent.size() < kMaxNamed) record.silent.push_back(name_of(id));
    } else if (member.objection) {
      if (member.objection->port != Guid{}) disputed.insert(member.objection->port);
      if (record.objections.size() == kMaxNamed) continue;
      record.objections.push_back(name_of(id) + ": " + member.objection->reason);
    }
  }
  std::ranges::sort(record.silent);
  std::ranges::sort(record.objections);
}

}  // namespace

std::vector<std::shared_ptr<const NodeReport>> Membership::Update(std::vector<Member> members,
                                                                  const Children& children,
                                                                  Instant now) {
  std::vector<std::shared_ptr<const NodeReport>> fresh;
  const MutexLock lock(mutex_);
  for (auto& [id, entry] : entries_) entry.is_live = false;
  for (const Member& member : members) {
    Entry& entry = entries_[member.id];
    entry.member = member;
    entry.is_live = true;
    entry.heard_at = now - member.silent_for;
    // A member's own claim is not trusted. Every candidate is a direct child of the coordinator,
    // which has seen its credential.
    entry.role = &member == members.data() ? Role::kCandidate
                                           : children.RoleOf(member.id).value_or(Role::kAgent);
    if (!member.node_report || member.node_report == entry.bytes) continue;
    const Bytes before = std::exchange(entry.bytes, member.node_report);
    if (before && *before == *member.node_report) continue;
    absl::StatusOr<NodeReport> node_report = DecodeNodeReport(*member.node_report);
    const bool has_changed =
        node_report.ok() &&
        !(entry.node_report && DifferOnlyInPortNames(*entry.node_report, *node_report));
    entry.node_report =
        node_report.ok() ? std::make_shared<const NodeReport>(*std::move(node_report)) : nullptr;
    if (has_changed) fresh.push_back(entry.node_report);
  }
  if (entries_.size() > 2 * members.size() + kSpareEntries) PruneEntries();
  members_ = std::make_shared<const std::vector<Member>>(std::move(members));
  changed_.notify_all();
  return fresh;
}

// A node gets a new id at every restart, and leaves its old entry behind. This removes the older
// half of the entries that are not live.
void Membership::PruneEntries() {
  std::vector<Instant> gone;
  for (const auto& [id, entry] : entries_) {
    if (!entry.is_live) gone.push_back(entry.heard_at);
  }
  const auto middle = gone.begin() + std::ssize(gone) / 2;
  std::ranges::nth_element(gone, middle);
  absl::erase_if(entries_, [&](const auto& entry) {
    return !entry.second.is_live && entry.second.heard_at <= *middle;
  });
}

Membership::Members Membership::WaitForChange(const Members& known, Instant deadline) const {
  const MutexLock lock(mutex_);
  changed_.wait_until(mutex_, deadline, [&] {
    mutex_.AssumeHeld();
    return members_ != known;
  });
  return members_;
}

std::vector<Member> Membership::Voters(const Fabric& fabric, ShortDigest proposal,
                                       std::map<MemberId, MemberId>& holders) const {
  const auto voter_id_of = [&](const Entry& entry) -> std::optional<MemberId> {
    if (entry.role == Role::kCandidate) return entry.member.id;
    if (!entry.node_report) return std::nullopt;
    for (const HostReport::Port& port : entry.node_report->report->ports) {
      const EndPort* end = fabric.FindEndPort(port.guid);
      if (end && end->role == EndPort::Role::kHost) return MemberId{Raw(end->id.node)};
    }
    return std::nullopt;
  };
  const auto rank = [&](const Member& member) {
    return std::pair(member.answered == proposal, member.objection == nullptr);
  };
  std::vector<Member> voters;
  absl::flat_hash_map<MemberId, std::size_t> index_of;
  const MutexLock lock(mutex_);
  for (const Member& member : *members_) {
    const std::optional<MemberId> voter_id = voter_id_of(entries_.at(member.id));
    if (!voter_id) continue;
    const auto [at, is_new] = index_of.emplace(*voter_id, voters.size());
    if (is_new) voters.emplace_back();
    Member& voter = voters[at->second];
    if (!is_new && rank(member) <= rank(voter)) continue;
    voter = member;
    voter.id = *voter_id;
    holders[*voter_id] = member.id;
  }
  return voters;
}

std::string Membership::NameOf(const Entry& entry) {
  return entry.node_report ? Printable(entry.node_report->report->name) : "(unnamed)";
}

std::string Membership::NameOf(MemberId id) const {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(id);
  return NameOf(found == entries_.end() ? Entry() : found->second);
}

std::vector<std::shared_ptr<const HostReport>> Membership::Reports() const {
  std::vector<std::shared_ptr<const HostReport>> reports;
  const MutexLock lock(mutex_);
  for (const Member& member : *members_) {
    if (const auto& node_report = entries_.at(member.id).node_report)
      reports.push_back(node_report->report);
  }
  return reports;
}

std::vector<Bytes> Membership::PortNames() const {
  std::vector<Bytes> port_names;
  const MutexLock lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (entry.is_live && entry.node_report && entry.node_report->port_names) {
      port_names.push_back(entry.node_report->port_names);
    }
  }
  return port_names;
}

std::vector<NodeStatus> Membership::Nodes(const Map& map, Instant now) const {
  std::vector<NodeStatus> nodes;
  std::map<std::string, NodeStatus> gone;
  for (const Node& node : map.fabric.nodes()) {
    if (!node.reported.host) continue;
    const std::string name = Printable(node.reported.host->name);
    gone[name] = {.name = name};
  }
  {
    const MutexLock lock(mutex_);
    if (members_->empty()) return {};
    const Member& coordinator = members_->front();
    for (const auto& [id, entry] : entries_) {
      const Member& member = entry.member;
      NodeStatus node{.name = NameOf(entry),
                      .role = entry.role,
                      .is_coordinator = id == coordinator.id,
                      .is_live = entry.is_live,
                      .epoch = member.active,
                      .lag = Raw(std::max(coordinator.active, member.active)) - Raw(member.active),
                      .silent_for = std::chrono::floor<std::chrono::milliseconds>(
                          id == coordinator.id ? Instant::duration() : now - entry.heard_at),
                      .release = entry.node_report ? entry.node_report->release : "",
                      .protocol = entry.node_report ? entry.node_report->protocol : 0,
                      .objection = member.objection ? member.objection->reason : ""};
      if (entry.is_live) {
        nodes.push_back(std::move(node));
      } else if (entry.node_report) {
        NodeStatus& latest = gone[node.name];
        if (!latest.silent_for || node.silent_for < latest.silent_for) latest = std::move(node);
      }
    }
  }
  for (const NodeStatus& node : nodes) gone.erase(node.name);
  for (auto& [name, node] : gone) nodes.push_back(std::move(node));
  std::ranges::sort(nodes, NaturalLess, &NodeStatus::name);
  return nodes;
}

std::vector<std::string> Membership::Notes(Time now) const {
  const MutexLock lock(mutex_);
  const Entry* first_to_expire = nullptr;
  const Entry* cannot_store = nullptr;
  for (std::size_t i = 1; i < members_->size(); ++i) {
    const Entry& entry = entries_.at((*members_)[i].id);
    if (entry.member.objection && entry.member.objection->port == Guid{}) cannot_store = &entry;
    if (!entry.node_report) continue;
    const auto key = [](const Entry& it) {
      return std::tie(it.node_report->credential_expires_at, it.node_report->report->name);
    };
    if (!first_to_expire || key(entry) < key(*first_to_expire)) first_to_expire = &entry;
  }
  std::vector<std::string> notes;
  if (cannot_store) {
    notes.push_back(fmt::format("{} cannot keep the map, and `mapctl nodes` shows any others: {}",
                                NameOf(*cannot_store), cannot_store->member.objection->reason));
  }
  if (!first_to_expire) return notes;
  const Identity holder{.role = first_to_expire->role,
                        .name = NameOf(*first_to_expire),
                        .expires_at = first_to_expire->node_report->credential_expires_at};
  if (const std::optional<std::string> notice = ExpiryNotice(holder, now)) {
    notes.push_back(fmt::format("on {}, {}", holder.name, *notice));
  }
  return notes;
}

Round::Result AwaitRound(const Membership& membership, const std::atomic<ShortDigest>& proposal,
                         Instant since, const RoundRequest& request, EpochRecord& record,
                         std::set<Guid>& disputed) {
  using Result = Round::Result;
  const Instant start = Clock::now();
  ShortDigest digest{~std::uint64_t{0}};  // No node has answered this placeholder.
  std::optional<Round> round(std::in_place, digest, start, request.has_probed);
  Result result = Result::kOpen;
  Membership::Members members;
  std::map<MemberId, MemberId> holders;
  for (Instant now = start; result == Result::kOpen;) {
    const bool can_yield = now >= start + Round::kRepairWait;
    if (can_yield && request.is_interrupted()) {
      // A series of faults must not delay a change for longer than a silent node could.
      if (now < since + Round::kWait) return Result::kOpen;
      result = round->Evaluate(start + Round::kWait, request.is_repair);
      if (result != Result::kAgreed) return Result::kOpen;
      break;
    }
    const Instant until = can_yield ? now + kFaultPollInterval : round->NextEvaluation(now);
    const Membership::Members known =
        std::exchange(members, membership.WaitForChange(members, until));
    const ShortDigest proposed = proposal;
    const bool is_proposed_now = proposed != ShortDigest{} && proposed != digest;
    if (is_proposed_now) round.emplace(digest = proposed, start, request.has_probed);
    if (is_proposed_now || members != known) {
      round->Receive(membership.Voters(request.next->fabric, digest, holders), Clock::now());
    }
    now = Clock::now();
    result = round->Evaluate(now, request.is_repair);
  }
  RecordAnswers(
      *round, [&](MemberId voter) { return membership.NameOf(holders[voter]); }, record, disputed);
  // If there was nobody to ask, this node has lost the lead.
  return result == Result::kFailed && record.asked == 0 ? Result::kOpen : result;
}

}  // namespace mapperd
