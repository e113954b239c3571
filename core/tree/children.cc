#include "core/tree/children.h"

namespace mapperd {
namespace {

constexpr int kMaxFetches = 32;  // By one child in one heartbeat interval.
constexpr std::size_t kMaxRedirected = 4096;
// Longer than a joining node can take to try every candidate and come back.
constexpr std::chrono::minutes kRedirectMemory{2};

}  // namespace

std::uint32_t Children::weight() const {
  std::uint32_t sum = 0;
  for (const auto& [connection, child] : children_) sum += child.weight;
  return sum;
}

std::optional<Role> Children::RoleOf(ConnectionId connection) const {
  const auto found = children_.find(connection);
  return found == children_.end() ? std::nullopt : std::optional(found->second.role);
}

std::optional<Role> Children::RoleOf(MemberId child) const {
  for (const auto& [connection, known] : children_) {
    if (known.id == child) return known.role;
  }
  return std::nullopt;
}

std::vector<ConnectionId> Children::connections() const {
  std::vector<ConnectionId> connections;
  connections.reserve(children_.size());
  for (const auto& [connection, child] : children_) connections.push_back(connection);
  return connections;
}

std::vector<std::string> Children::addresses() const {
  std::vector<std::string> addresses;
  for (const auto& [connection, child] : children_) {
    if (child.role == Role::kAgent) addresses.push_back(child.address);
  }
  return addresses;
}

bool Children::HasAnswered() const {
  return std::ranges::all_of(children_, [](const auto& entry) {
    return entry.second.report.is_complete && entry.second.report.answers == entry.second.sent;
  });
}

std::optional<ConnectionId> Children::MakeRoom(const Join& join, Instant now) {
  std::vector<ConnectionId> agents = connections();
  std::erase_if(
      agents, [&](ConnectionId connection) { return children_[connection].role != Role::kAgent; });
  if (agents.size() < tree::kFanOut) return std::nullopt;

  if (now > std::exchange(redirected_at_, now) + kRedirectMemory ||
      redirected_.size() >= kMaxRedirected) {
    redirected_.clear();
  }
  const int returns = redirected_[join.id]++;
  const auto weight_of = [&](ConnectionId connection) { return children_[connection].weight; };
  const ConnectionId lightest = std::ranges::min(agents, {}, weight_of);
  // A child that accepts no children stays the lightest for good. A node that comes back is
  // therefore sent to each child in turn.
  const ConnectionId next =
      returns == 0 ? lightest : agents[(Raw(join.id) + returns) % agents.size()];

  // A child is evicted in two cases. A large subtree that has lost its parent replaces a much
  // lighter child, or else every failure would deepen the tree. And a node that keeps coming back
  // replaces a childless child, or else children that refuse everyone could hold every slot.
  const bool outweighs = join.weight / 2 > weight_of(lightest);
  const bool is_shut_out = returns >= 2 && children_[next].report.children.empty();
  if (!outweighs && !is_shut_out) return next;
  const ConnectionId evicted = outweighs ? lightest : next;
  io_.Send(evicted, Refusal{"it needs the place for another node"});
  Drop(evicted);
  redirected_.erase(join.id);
  return std::nullopt;
}

bool Children::Admit(ConnectionId connection, Role role, std::string address, const Join& join,
                     Instant now) {
  // A node that has restarted, or has timed this node out, may leave a half-open connection behind.
  for (const ConnectionId old : connections()) {
    if (children_[old].address == address && children_[old].role == role) Drop(old);
  }
  if (const std::optional<ConnectionId> below =
          role == Role::kAgent ? MakeRoom(join, now) : std::nullopt) {
    Child& child = children_[*below];
    // Many nodes may join before the child's next report gives its true weight.
    child.weight += join.weight;
    io_.Send(connection, Redirect{child.address});
    io_.Close(connection);
    return false;
  }
  children_[connection] = {.id = join.id,
                           .role = role,
                           .address = std::move(address),
                           .weight = join.weight,
                           .reported_at = now};
  return true;
}

void Children::Drop(ConnectionId connection) {
  if (children_.erase(connection) > 0) io_.Close(connection);
}

void Children::SendAndAwaitReport(ConnectionId connection, const Message& message, Instant now) {
  Child& child = children_.at(connection);
  ++child.sent;
  child.timeout_at =
      std::min(child.timeout_at, std::max(now + tree::kChildTimeout, child.busy_until));
  io_.Send(connection, message);
}

void Children::OnSubtreeReport(ConnectionId connection, SubtreeReport report, Instant now) {
  Child& child = children_.at(connection);
  absl::flat_hash_map<MemberId, Bytes> node_reports;
  node_reports.reserve(child.report.members.size());
  for (Member& member : child.report.members)
    node_reports[member.id] = std::move(member.node_report);
  if (report.members.size() > tree::kMaxMembers) report.members.resize(tree::kMaxMembers);
  std::size_t bytes = 0;
  std::size_t reasons = 0;
  for (Member& member : report.members) {
    if (!member.node_report) member.node_report = node_reports[member.id];
    bytes += member.node_report ? member.node_report->size() : 0;
    if (bytes > tree::kMaxKeptNodeReportBytes) member.node_report = nullptr;
    if (member.objection && ++reasons > tree::kMaxObjectionReasons) {
      member.objection = std::make_shared<const Objection>(member.objection->port, "objects");
    }
  }
  // This node may have to dial each of these addresses.
  if (report.children.size() > tree::kFanOut) report.children.resize(tree::kFanOut);
  child.report = std::move(report);
  child.reported_at = now;
  child.weight = std::max<std::size_t>(child.report.members.size(), 1);
  const bool has_answered = child.report.answers >= child.sent;
  if (has_answered && child.report.is_complete) child.busy_until = {};
  child.timeout_at =
      has_answered ? tree::kNoTime : std::max(now + tree::kChildTimeout, child.busy_until);
}

bool Children::AllowFetch(ConnectionId connection, Instant now) {
  Child& child = children_.at(connection);
  if (now >= child.fetches_counted_until) {
    child.fetches = 0;
    child.fetches_counted_until = now + tree::kHeartbeatInterval;
  }
  child.busy_until = now + tree::kFetchTimeout;
  if (child.timeout_at != tree::kNoTime) child.timeout_at = child.busy_until;
  return ++child.fetches <= kMaxFetches;
}

void Children::List(Instant now, std::vector<Member>& members) const {
  absl::flat_hash_map<MemberId, std::size_t> index;
  for (std::size_t i = 0; i < members.size(); ++i) index[members[i].id] = i;
  for (const auto& [connection, child] : children_) {
    for (Member member : child.report.members) {
      member.silent_for += std::chrono::ceil<std::chrono::milliseconds>(now - child.reported_at);
      const auto [at, is_new] = index.emplace(member.id, members.size());
      if (is_new) {
        members.push_back(std::move(member));
      } else if (member.silent_for < members[at->second].silent_for) {
        // The node has changed parents.
        members[at->second] = std::move(member);
      }
    }
  }
}

void Children::SendParentFailed(const std::vector<std::string>& addresses, MemberId silent_parent) {
  for (const std::string& address : addresses) {
    const ConnectionId connection = io_.Dial(address);
    io_.Send(connection, ParentFailed{silent_parent});
    io_.Close(connection);
  }
}

bool Children::DropSilent(Instant now) {
  if (now < NextTick()) return false;
  for (const ConnectionId connection : connections()) {
    const Child& child = children_[connection];
    if (now < child.timeout_at) continue;
    SendParentFailed(child.report.children, child.id);
    Drop(connection);
  }
  return true;
}

Instant Children::NextTick() const {
  Instant next = tree::kNoTime;
  for (const auto& [connection, child] : children_) next = std::min(next, child.timeout_at);
  return next;
}

}  // namespace mapperd
