#include "mapperd/requests/directory.h"

#include <set>

namespace mapperd::requests {
namespace {

auto KeyOf(const Entry& entry, HolderId holder) {
  return std::tuple(std::string_view(entry.user), std::string_view(entry.name),
                    -static_cast<std::int64_t>(entry.granted_at_ms), holder);
}

bool MaySee(const Petition& petition, const Entry& entry) {
  // These are between the parts of one job, as when it grows, and would let a peer change it.
  if (!petition.origin.empty() && entry.name.starts_with("mapperd-")) return false;
  // On another cluster, the same number is somebody else.
  const bool is_known = petition.origin.empty() || !petition.user.starts_with('#');
  return entry.is_shared || (is_known && entry.user == petition.user);
}

}  // namespace

void Directory::TakeRoll(std::span<const Bytes> live, Instant now) {
  Expire(now);
  std::set<HolderId> present;
  for (const Bytes& bytes : live) {
    const auto [id, version] = PeekAtVersion(*bytes);
    present.insert(id);
    const auto known = holders_.find(id);
    if (known != holders_.end() && version <= known->second.holdings->version) continue;
    if (std::optional<Holdings> holdings = UnpackHoldings(*bytes)) Take(*std::move(holdings), now);
  }
  for (auto& [id, holder] : holders_) {
    if (present.contains(id)) {
      holder.missed_since.reset();
    } else if (!holder.missed_since) {
      holder.missed_since = now;
      expire_at_ = std::min(expire_at_, now + kGrace);
    }
  }
}

void Directory::Take(Holdings holdings, Instant now) {
  const auto [at, is_new] = holders_.try_emplace(holdings.holder);
  Holder& holder = at->second;
  if (!is_new && holdings.version <= holder.holdings->version) return;
  if (is_new || holder.missed_since) {
    holder.missed_since = now;
    expire_at_ = std::min(expire_at_, now + kGrace);
  }
  if (!is_new) Unlist(*holder.holdings);
  snapshot_.reset();
  holder.holdings = std::make_shared<const Holdings>(std::move(holdings));
  for (const Entry& entry : holder.holdings->entries) {
    index_.emplace(KeyOf(entry, at->first), &entry);
    usage_.Add(entry);
  }
}

void Directory::Unlist(const Holdings& holdings) {
  Usage freed;
  for (const Entry& entry : holdings.entries) {
    index_.erase(KeyOf(entry, holdings.holder));
    freed.Add(entry);
  }
  usage_ = {usage_.entries - freed.entries, usage_.bytes - freed.bytes};
}

void Directory::Expire(Instant now) {
  if (now < expire_at_) return;
  expire_at_ = Instant::max();
  std::erase_if(holders_, [&](const auto& known) {
    const Holder& holder = known.second;
    if (!holder.missed_since) return false;
    const Instant ends_at = *holder.missed_since + kGrace;
    if (now < ends_at) {
      expire_at_ = std::min(expire_at_, ends_at);
      return false;
    }
    Unlist(*holder.holdings);
    snapshot_.reset();
    return true;
  });
}

const Entry* Directory::Find(std::string_view user, std::string_view name) const {
  const auto first = index_.lower_bound({user, name, INT64_MIN, HolderId{}});
  if (first == index_.end()) return nullptr;
  const Entry* entry = first->second;
  return entry->user == user && entry->name == name ? entry : nullptr;
}

Reply Directory::Answer(const Petition& petition, Instant now, Time wall_time) {
  Expire(now);
  const Kind kind = petition.request.kind;
  if (kind == Kind::kLookUp) return LookUp(petition, now);
  Unpacker from(petition.request.body);
  std::optional<Holdings> holdings = UnpackHoldings(from.Text());
  std::optional<Entry> entry = UnpackEntry(from.Text());
  if (!holdings || (kind == Kind::kClaim && !entry)) return Unreadable();
  Take(*holdings, now);
  if (kind != Kind::kClaim) return {};
  return Claim(*std::move(holdings), *std::move(entry), now, wall_time);
}

Reply Directory::Claim(Holdings holdings, Entry entry, Instant now, Time wall_time) {
  if (Find(entry.user, entry.name)) return Taken(entry);
  if (now < gathered_at_) return Gathering();
  Usage of_user;
  of_user.Add(entry);
  for (auto held = index_.lower_bound({entry.user, "", INT64_MIN, HolderId{}});
       held != index_.end() && held->second->user == entry.user; ++held) {
    of_user.Add(*held->second);
  }
  Usage of_all = usage_;
  of_all.Add(entry);
  for (const Reply& reply : {CheckRoom(holdings, entry), CheckLimit(of_user, kForUser, "a user"),
                             CheckLimit(of_all, kForCluster, "the cluster")}) {
    if (reply.code != Code::kOk) return reply;
  }
  entry.granted_at_ms = std::max<std::int64_t>(wall_time.time_since_epoch().count(), 0);
  Reply granted{.body = Packer().Number(entry.granted_at_ms).Take()};
  holdings.entries.push_back(std::move(entry));
  ++holdings.version;
  Take(std::move(holdings), now);
  return granted;
}

Reply Directory::LookUp(const Petition& petition, Instant now) const {
  Unpacker from(petition.request.body);
  const std::string name = from.Text();
  const std::string owner = from.Text();
  if (!from.ok() || !IsName(name)) return Unreadable();
  const Entry* entry = Find(owner.empty() ? petition.user : owner, name);
  if (entry && MaySee(petition, *entry)) return {.body = entry->port};
  if (now < gathered_at_) return Gathering();
  return {Code::kUnknownName, "no such port name is published for this user"};
}

std::shared_ptr<const AllHoldings> Directory::Snapshot(Instant now) {
  Expire(now);
  if (now < gathered_at_) return nullptr;
  if (snapshot_) return snapshot_;
  AllHoldings all;
  for (const auto& [id, holder] : holders_) all.push_back(holder.holdings);
  return snapshot_ = std::make_shared<const AllHoldings>(std::move(all));
}

Reply Gathering() { return {Code::kBusy, "a new coordinator is gathering the port names"}; }

Reply ListNames(const AllHoldings& all, const Petition& petition) {
  std::vector<std::pair<const Entry*, const Holdings*>> listed;
  for (const auto& holdings : all) {
    for (const Entry& entry : holdings->entries) listed.emplace_back(&entry, holdings.get());
  }
  std::ranges::sort(listed, {}, [](const auto& it) { return KeyOf(*it.first, it.second->holder); });
  Packer to;
  const Entry* before = nullptr;
  for (const auto& [entry, holdings] : listed) {
    if (before && before->user == entry->user && before->name == entry->name) continue;
    before = entry;
    if (MaySee(petition, *entry)) to.Text(Pack(*entry)).Text(holdings->host);
  }
  return {.body = to.Take()};
}

}  // namespace mapperd::requests
