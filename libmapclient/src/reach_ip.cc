// Chooses the pair of IP addresses by which two hosts can best reach each other. It does no I/O.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "libmapclient/src/reach.h"

namespace mapclient {
namespace {

using mapperd::layout::IpAddress;
using Address = HostTable::Address;
using HostsByAddress = std::multimap<IpAddress, const HostTable::Host*>;

constexpr std::size_t kMaxOverlaps = 4;

IpAddress Masked(IpAddress bytes, const Address& by) {
  const std::uint32_t kept = by.prefix_length + (by.is_ipv6() ? 0 : 96);
  for (std::uint32_t bit = kept; bit < 128; ++bit) bytes[bit / 8] &= ~(0x80 >> bit % 8);
  return bytes;
}

bool Covers(const Address& range, const IpAddress& bytes) {
  return Masked(bytes, range) == Masked(range.bytes(), range);
}

std::string TextOf(const IpAddress& bytes, bool is_ipv6) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_ipv6 ? AF_INET6 : AF_INET, &bytes[is_ipv6 ? 0 : 12], text.data(), text.size());
  return text.data();
}

// Leaves out hosts that are down, since the addresses that the map remembers for them may now
// belong to other hosts.
HostsByAddress IndexAddresses(const HostTable& table) {
  HostsByAddress owners;
  for (const HostTable::Host& host : table.hosts) {
    if (host.state == MAPC_HOST_DOWN) continue;
    std::set<IpAddress> own;
    for (const Address& address : host.addresses) own.insert(address.bytes());
    for (const IpAddress& bytes : own) owners.emplace(bytes, &host);
  }
  return owners;
}

// Two clusters' hosts are one machine if they share a port. They are also one machine if each has a
// fabric address that the other lists as being on another subnet.
bool IsOneMachine(const HostTable::Host& a, const HostTable::Host& b) {
  const auto straddles = [](const Address& x, const Address& y) {
    return x.bytes() == y.bytes() && x.network == MAPC_NETWORK_FABRIC &&
           y.network == MAPC_NETWORK_OTHER_SUBNET;
  };
  return a.SharesPortWith(b) ||
         (std::ranges::find_first_of(a.addresses, b.addresses, straddles) != a.addresses.end() &&
          std::ranges::find_first_of(b.addresses, a.addresses, straddles) != b.addresses.end());
}

// The addresses that two clusters both have. A machine that is in both maps does not count.
std::set<IpAddress> DuplicateAddresses(const HostsByAddress& ours, const HostsByAddress& theirs) {
  std::set<IpAddress> duplicates;
  for (const auto& [bytes, host] : ours) {
    const auto other = theirs.find(bytes);
    if (other != theirs.end() && !IsOneMachine(*host, *other->second)) duplicates.insert(bytes);
  }
  return duplicates;
}

// An address at which one of the two hosts might be reached.
struct Candidate {
  const Address* address;
  const HostTable::Port* port;  // Null unless the address is IPoIB on this host's fabric.
  const Address* on_link;       // The other host's longest prefix that covers it, or null.
  bool is_ambiguous;            // Several hosts of its cluster have it, as with a container bridge.

  bool is_ipoib() const { return port || address->network == MAPC_NETWORK_OTHER_SUBNET; }
};

std::vector<Candidate> CandidatesOf(const Endpoint& endpoint, const HostsByAddress& owners,
                                    const Endpoint& other) {
  std::vector<Candidate> candidates;
  for (const Address& address : endpoint.host.addresses) {
    Candidate candidate{&address,
                        address.port == MAPC_NONE ? nullptr : &endpoint.host.ports[address.port]};
    if ((candidate.port && candidate.port->state != MAPC_PORT_ACTIVE) ||
        !IsSafeName(address.interface)) {
      continue;
    }
    candidate.is_ambiguous = owners.count(address.bytes()) > 1;
    for (const Address& range : other.host.addresses) {
      if (range.is_ipv6() == address.is_ipv6() && Covers(range, address.bytes()) &&
          (!candidate.on_link || range.prefix_length > candidate.on_link->prefix_length)) {
        candidate.on_link = &range;
      }
    }
    candidates.push_back(candidate);
  }
  return candidates;
}

// Considers every pair of the two hosts' addresses, and keeps the best that can work.
class AddressPairSelector {
 public:
  AddressPairSelector(const Endpoint& from, const Endpoint& to, bool share_fabric,
                      const RouteFinder& routes)
      : from_(from), to_(to), share_fabric_(share_fabric), routes_(routes) {}

  IpPaths Run() {
    const HostsByAddress ours = IndexAddresses(from_.table);
    const bool is_one_cluster = &from_.table == &to_.table;
    const HostsByAddress theirs = is_one_cluster ? HostsByAddress() : IndexAddresses(to_.table);
    duplicates_ = DuplicateAddresses(ours, theirs);
    const std::vector<Candidate> far = CandidatesOf(to_, is_one_cluster ? ours : theirs, from_);
    for (const Candidate& a : CandidatesOf(from_, ours, to_)) {
      for (const Candidate& b : far) {
        if (a.address->is_ipv6() == b.address->is_ipv6()) Consider(a, b);
      }
    }
    return std::move(paths_);
  }

 private:
  // Lower is better. In order: one network before a router; IPv4, which runtimes prefer; the
  // fabric, which is faster, unless a router is needed, which it seldom has; no drained port; a
  // known route.
  using Rank = std::tuple<bool, bool, int, bool, bool>;

  void Consider(const Candidate& a, const Candidate& b) {
    const bool is_one_range = RangeOf(*a.address) == RangeOf(*b.address);
    if (a.is_ambiguous || b.is_ambiguous) {
      if (!is_one_range) return;
      return NoteOverlap("several hosts of one cluster have the address " +
                         (a.is_ambiguous ? a : b).address->text);
    }
    const bool is_one_fabric = share_fabric_ && a.port && b.port;
    if (is_one_range && AreOnSeparateLinks(a, b)) return;
    // If both are known to be on one link, duplicates among other hosts' addresses do not matter.
    const bool is_one_link = is_one_range && is_one_fabric;
    if (HasDuplicate(*a.address, is_one_link) || HasDuplicate(*b.address, is_one_link)) return;
    if (WouldMisroute(from_, a, b, is_one_range) || WouldMisroute(to_, b, a, is_one_range)) return;
    const Route route = is_one_link ? routes_(a.port->guid, b.port->guid) : Route::kUnknown;
    if (route > Route::kUnknown) return;
    const int on_fabric =
        (a.address->network == MAPC_NETWORK_FABRIC) + (b.address->network == MAPC_NETWORK_FABRIC);
    const bool is_drained = (a.port && a.port->drained) || (b.port && b.port->drained);
    const Rank rank{!is_one_range, a.address->is_ipv6(), is_one_range ? -on_fabric : on_fabric,
                    is_drained, route != Route::kWorks};
    if (paths_.best && rank >= best_rank_) return;
    best_rank_ = rank;
    paths_.best = {{a.address, b.address}, !is_one_range, route == Route::kWorks};
  }

  // Returns whether two addresses in one range are known to be on different links.
  bool AreOnSeparateLinks(const Candidate& a, const Candidate& b) {
    const bool are_on_own_fabrics = a.port && b.port;
    const std::string range = RangeOf(*a.address);
    if (a.is_ipoib() != b.is_ipoib()) {
      NoteOverlap(range + " is IPoIB on " + (a.is_ipoib() ? from_ : to_).name() + ", but not on " +
                  (a.is_ipoib() ? to_ : from_).name());
    } else if (share_fabric_ ? !a.port != !b.port : are_on_own_fabrics) {
      NoteOverlap(range + " is IPoIB on two separate fabrics");
    } else {
      return false;
    }
    return true;
  }

  // An address that both clusters have shows that its whole range is two separate networks. With
  // `only_itself`, only a duplicate of `address` itself counts.
  bool HasDuplicate(const Address& address, bool only_itself) {
    const IpAddress own = address.bytes();
    const auto duplicate = duplicates_.contains(own) || only_itself
                               ? duplicates_.find(own)
                               : duplicates_.lower_bound(Masked(own, address));
    if (duplicate == duplicates_.end() || !Covers(address, *duplicate)) return false;
    NoteOverlap(from_.table.cluster + " and " + to_.table.cluster + " both have the address " +
                TextOf(*duplicate, address.is_ipv6()) + ", in " + RangeOf(address));
    return true;
  }

  // Returns whether `sender` would send packets for `far` to a local link other than `near`'s.
  bool WouldMisroute(const Endpoint& sender, const Candidate& near, const Candidate& far,
                     bool is_one_range) {
    if (!far.on_link || RangeOf(*far.on_link) == RangeOf(*far.address)) {
      // If both hosts have that range, packets never go to a router.
      return far.on_link && !is_one_range;
    }
    if (is_one_range || far.on_link == near.address) {
      NoteOverlap(RangeOf(*far.on_link) + " on " + sender.name() + " overlaps " +
                  RangeOf(*far.address));
    }
    return true;
  }

  void NoteOverlap(const std::string& text) {
    if (paths_.overlaps.size() < kMaxOverlaps && std::ranges::count(paths_.overlaps, text) == 0) {
      paths_.overlaps.push_back(text);
    }
  }

  const Endpoint& from_;
  const Endpoint& to_;
  const bool share_fabric_;
  const RouteFinder& routes_;
  std::set<IpAddress> duplicates_;
  IpPaths paths_;
  Rank best_rank_;
};

}  // namespace

IpPaths FindIpPaths(const Endpoint& from, const Endpoint& to, bool share_fabric,
                    const RouteFinder& routes) {
  return AddressPairSelector(from, to, share_fabric, routes).Run();
}

std::string RangeOf(const Address& address) {
  return TextOf(Masked(address.bytes(), address), address.is_ipv6()) + '/' +
         std::to_string(address.prefix_length);
}

bool IsSafeName(std::string_view name) {
  constexpr char kSafe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:";
  return !name.empty() && name.find_first_not_of(kSafe) == name.npos;
}

}  // namespace mapclient
