#include "core/tree/children.h"

#include <algorithm>

namespace mapperd {
namespace {

constexpr int kMostWants = 32;
constexpr std::size_t kMostRemembered = 4096;
constexpr std::chrono::minutes kMemory{2};  // Longer than a node's longest round of the candidates.

}  // namespace

std::uint32_t Children::weight() const {
  std::uint32_t sum = 0;
  for (const auto& [link, child] : children_) sum += child.weight;
  return sum;
}

std::optional<Role> Children::RoleOf(ConnectionId link) const {
  const auto found = children_.find(link);
  return found == children_.end() ? std::nullopt : std::optional(found->second.role);
}

std::optional<Role> Children::RoleOf(MemberId child) const {
  for (const auto& [link, known] : children_) {
    if (known.id == child) return known.role;
  }
  return std::nullopt;
}

std::vector<ConnectionId> Children::links() const {
  std::vector<ConnectionId> links;
  links.reserve(children_.size());
  for (const auto& [link, child] : children_) links.push_back(link);
  return links;
}

std::vector<std::string> Children::addresses() const {
  std::vector<std::string> addresses;
  for (const auto& [link, child] : children_) {
    if (child.role == Role::kAgent) addresses.push_back(child.address);
  }
  return addresses;
}

bool Children::HasAnswered() const {
  return std::ranges::all_of(children_, [](const auto& entry) {
    return entry.second.roll.is_whole && entry.second.roll.answers == entry.second.asked;
  });
}

// Returns the child to which the agent must turn, or nothing if there is a place for it here.
std::optional<ConnectionId> Children::MakeRoom(const Join& join, Instant now) {
  std::vector<ConnectionId> agents = links();
  std::erase_if(agents, [&](ConnectionId link) { return children_[link].role != Role::kAgent; });
  if (agents.size() < tree::kFanOut) return std::nullopt;

  if (now > std::exchange(redirected_at_, now) + kMemory || redirected_.size() >= kMostRemembered) {
    redirected_.clear();
  }
  const int returns = redirected_[join.id]++;
  const auto weight_of = [&](ConnectionId link) { return children_[link].weight; };
  const ConnectionId lightest = std::ranges::min(agents, {}, weight_of);
  // A child that cannot relay stays the lightest, so whoever comes back gets each in turn.
  const ConnectionId next =
      returns == 0 ? lightest : agents[(Raw(join.id) + returns) % agents.size()];

  // An orphan's subtree goes where its siblings are of its size, or else every death would deepen
  // the tree. And leaves that turn everyone away must not keep all the places.
  const bool outweighs = join.weight / 2 > weight_of(lightest);
  const bool is_shut_out = returns >= 2 && children_[next].roll.children.empty();
  if (!outweighs && !is_shut_out) return next;
  const ConnectionId ousted = outweighs ? lightest : next;
  io_.Send(ousted, Refusal{"it needs the place for another node"});
  Drop(ousted);
  redirected_.erase(join.id);
  return std::nullopt;
}

bool Children::Admit(ConnectionId link, Role role, std::string address, const Join& join,
                     Instant now) {
  // A node that has restarted, or has given up on us, may leave a link that only seems open.
  for (const ConnectionId old : links()) {
    if (children_[old].address == address && children_[old].role == role) Drop(old);
  }
  if (const std::optional<ConnectionId> below =
          role == Role::kAgent ? MakeRoom(join, now) : std::nullopt) {
    Child& child = children_[*below];
    child.weight += join.weight;  // Its next roll will tell, but a crowd comes sooner.
    io_.Send(link, Redirect{child.address});
    io_.Close(link);
    return false;
  }
  children_[link] = {.id = join.id,
                     .role = role,
                     .address = std::move(address),
                     .weight = join.weight,
                     .rolled_at = now};
  return true;
}

void Children::Drop(ConnectionId link) {
  if (children_.erase(link) > 0) io_.Close(link);
}

void Children::Ask(ConnectionId link, const Message& message, Instant now) {
  Child& child = children_.at(link);
  ++child.asked;
  child.silent_at = std::min(child.silent_at, std::max(now + tree::kSilentChild, child.busy_until));
  io_.Send(link, message);
}

void Children::OnRoll(ConnectionId link, SubtreeReport roll, Instant now) {
  Child& child = children_.at(link);
  absl::flat_hash_map<MemberId, Bytes> intros;
  intros.reserve(child.roll.members.size());
  for (Member& member : child.roll.members) intros[member.id] = std::move(member.intro);
  if (roll.members.size() > tree::kMostMembers) roll.members.resize(tree::kMostMembers);
  std::size_t bytes = 0;
  std::size_t reasons = 0;
  for (Member& member : roll.members) {
    if (!member.intro) member.intro = intros[member.id];
    bytes += member.intro ? member.intro->size() : 0;
    if (bytes > tree::kMostKeptIntroBytes) member.intro = nullptr;
    if (member.objection && ++reasons > tree::kMostReasons) {
      member.objection = std::make_shared<const Objection>(member.objection->port, "objects");
    }
  }
  if (roll.children.size() > tree::kFanOut) roll.children.resize(tree::kFanOut);  // We dial them.
  child.roll = std::move(roll);
  child.rolled_at = now;
  child.weight = std::max<std::size_t>(child.roll.members.size(), 1);
  const bool has_answered = child.roll.answers >= child.asked;
  if (has_answered && child.roll.is_whole) child.busy_until = {};
  child.silent_at =
      has_answered ? tree::kNoTime : std::max(now + tree::kSilentChild, child.busy_until);
}

bool Children::Grants(ConnectionId link, Instant now) {
  Child& child = children_.at(link);
  if (now >= child.wants_counted_until) {
    child.wants = 0;
    child.wants_counted_until = now + tree::kBeat;
  }
  child.busy_until = now + tree::kFetch;
  if (child.silent_at != tree::kNoTime) child.silent_at = child.busy_until;
  return ++child.wants <= kMostWants;
}

void Children::List(Instant now, std::vector<Member>& members) const {
  absl::flat_hash_map<MemberId, std::size_t> index;
  for (std::size_t i = 0; i < members.size(); ++i) index[members[i].id] = i;
  for (const auto& [link, child] : children_) {
    for (Member member : child.roll.members) {
      member.silent_for += std::chrono::ceil<std::chrono::milliseconds>(now - child.rolled_at);
      const auto [at, is_new] = index.emplace(member.id, members.size());
      if (is_new) {
        members.push_back(std::move(member));
      } else if (member.silent_for < members[at->second].silent_for) {  // It has moved.
        members[at->second] = std::move(member);
      }
    }
  }
}

void Children::NudgeAll(const std::vector<std::string>& addresses, MemberId silent_parent) {
  for (const std::string& address : addresses) {
    const ConnectionId link = io_.Dial(address);
    io_.Send(link, ParentFailed{silent_parent});
    io_.Close(link);
  }
}

bool Children::DropSilent(Instant now) {
  if (now < NextTick()) return false;
  for (const ConnectionId link : links()) {
    const Child& child = children_[link];
    if (now < child.silent_at) continue;
    NudgeAll(child.roll.children, child.id);
    Drop(link);
  }
  return true;
}

Instant Children::NextTick() const {
  Instant next = tree::kNoTime;
  for (const auto& [link, child] : children_) next = std::min(next, child.silent_at);
  return next;
}

}  // namespace mapperd
