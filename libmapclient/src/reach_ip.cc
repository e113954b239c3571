#include "libmapclient/src/reach_ip.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace mapclient {
namespace {

using mapperd::layout::IpAddress;
using Address = HostTable::Address;
using Holders = std::multimap<IpAddress, const HostTable::Host*>;

constexpr std::size_t kMostOverlaps = 4;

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

// A host that is down is left out: the map remembers addresses that may have gone to others.
Holders HoldersIn(const HostTable& table) {
  Holders holders;
  for (const HostTable::Host& host : table.hosts) {
    if (host.state == MAPC_HOST_DOWN) continue;
    std::set<IpAddress> own;
    for (const Address& address : host.addresses) own.insert(address.bytes());
    for (const IpAddress& bytes : own) holders.emplace(bytes, &host);
  }
  return holders;
}

// By a port, or by an address that each of its two daemons sees on the other's subnet.
bool IsOneMachine(const HostTable::Host& a, const HostTable::Host& b) {
  const auto guid = &HostTable::Port::guid;
  const auto straddles = [](const Address& x, const Address& y) {
    return x.bytes() == y.bytes() && x.network == MAPC_NETWORK_FABRIC &&
           y.network == MAPC_NETWORK_OTHER_SUBNET;
  };
  return std::ranges::find_first_of(a.ports, b.ports, {}, guid, guid) != a.ports.end() ||
         (std::ranges::find_first_of(a.addresses, b.addresses, straddles) != a.addresses.end() &&
          std::ranges::find_first_of(b.addresses, a.addresses, straddles) != b.addresses.end());
}

// The addresses that two clusters both have. A machine that is in both maps does not count.
std::set<IpAddress> Twins(const Holders& ours, const Holders& theirs) {
  std::set<IpAddress> twins;
  for (const auto& [bytes, host] : ours) {
    const auto other = theirs.find(bytes);
    if (other != theirs.end() && !IsOneMachine(*host, *other->second)) twins.insert(bytes);
  }
  return twins;
}

// An address that one host could be called by.
struct Offer {
  const Address* address;
  const HostTable::Port* port;  // Null unless it is IPoIB on this host's fabric.
  const Address* on_link;       // The other host's longest range that has it, if any has.
  bool is_shared_at_home;       // By several hosts of its cluster, as a container bridge's is.

  bool is_ipoib() const { return port || address->network == MAPC_NETWORK_OTHER_SUBNET; }
};

std::vector<Offer> OffersOf(const Party& party, const Holders& holders, const Party& other) {
  std::vector<Offer> offers;
  for (const Address& address : party.host.addresses) {
    Offer offer{&address, address.port == MAPC_NONE ? nullptr : &party.host.ports[address.port]};
    if ((offer.port && offer.port->state != MAPC_PORT_ACTIVE) || !IsSafeName(address.interface)) {
      continue;
    }
    offer.is_shared_at_home = holders.count(address.bytes()) > 1;
    for (const Address& range : other.host.addresses) {
      if (range.is_ipv6() == address.is_ipv6() && Covers(range, address.bytes()) &&
          (!offer.on_link || range.prefix_length > offer.on_link->prefix_length)) {
        offer.on_link = &range;
      }
    }
    offers.push_back(offer);
  }
  return offers;
}

class Weigher {
 public:
  Weigher(const Party& from, const Party& to, bool share_fabric, const Routes& routes)
      : from_(from), to_(to), share_fabric_(share_fabric), routes_(routes) {}

  IpWays Run() {
    const Holders ours = HoldersIn(from_.table);
    const bool is_one_cluster = &from_.table == &to_.table;
    const Holders theirs = is_one_cluster ? Holders() : HoldersIn(to_.table);
    twins_ = Twins(ours, theirs);
    const std::vector<Offer> far = OffersOf(to_, is_one_cluster ? ours : theirs, from_);
    for (const Offer& a : OffersOf(from_, ours, to_)) {
      for (const Offer& b : far) {
        if (a.address->is_ipv6() == b.address->is_ipv6()) Weigh(a, b);
      }
    }
    return std::move(ways_);
  }

 private:
  // Runtimes prefer IPv4. The fabric is the quicker network, but the less likely to be routed.
  using Rank = std::tuple<bool, bool, int, bool, bool>;

  void Weigh(const Offer& a, const Offer& b) {
    const bool is_one_range = RangeOf(*a.address) == RangeOf(*b.address);
    if (a.is_shared_at_home || b.is_shared_at_home) {
      if (!is_one_range) return;
      return Overlap("several hosts of one cluster have the address " +
                     (a.is_shared_at_home ? a : b).address->text);
    }
    const bool is_one_fabric = share_fabric_ && a.port && b.port;
    if (is_one_range && AreApart(a, b)) return;
    // On what is known to be one network, a clash between others is theirs alone.
    const bool is_one_link = is_one_range && is_one_fabric;
    if (HasTwin(*a.address, is_one_link) || HasTwin(*b.address, is_one_link)) return;
    if (IsMisled(from_, a, b, is_one_range) || IsMisled(to_, b, a, is_one_range)) return;
    const Route route = is_one_link ? routes_(a.port->guid, b.port->guid) : Route::kUnknown;
    if (route > Route::kUnknown) return;
    const int on_fabric =
        (a.address->network == MAPC_NETWORK_FABRIC) + (b.address->network == MAPC_NETWORK_FABRIC);
    const bool is_drained = (a.port && a.port->drained) || (b.port && b.port->drained);
    const Rank rank{!is_one_range, a.address->is_ipv6(), is_one_range ? -on_fabric : on_fabric,
                    is_drained, route != Route::kWorks};
    if (ways_.best && rank >= rank_) return;
    rank_ = rank;
    ways_.best = {{a.address, b.address}, !is_one_range, route == Route::kWorks};
  }

  // For addresses in one range: whether their links are known to be different ones.
  bool AreApart(const Offer& a, const Offer& b) {
    const bool are_on_own_fabrics = a.port && b.port;
    const std::string range = RangeOf(*a.address);
    if (a.is_ipoib() != b.is_ipoib()) {
      Overlap(range + " is IPoIB on " + (a.is_ipoib() ? from_ : to_).name() + ", but not on " +
              (a.is_ipoib() ? to_ : from_).name());
    } else if (share_fabric_ ? !a.port != !b.port : are_on_own_fabrics) {
      Overlap(range + " is IPoIB on two separate fabrics");
    } else {
      return false;
    }
    return true;
  }

  // One address in both clusters shows that its whole range is two networks.
  bool HasTwin(const Address& address, bool only_itself) {
    const IpAddress own = address.bytes();
    const auto twin = twins_.contains(own) || only_itself
                          ? twins_.find(own)
                          : twins_.lower_bound(Masked(own, address));
    if (twin == twins_.end() || !Covers(address, *twin)) return false;
    Overlap(from_.table.cluster + " and " + to_.table.cluster + " both have the address " +
            TextOf(*twin, address.is_ipv6()) + ", in " + RangeOf(address));
    return true;
  }

  // Whether `sender` would look for `far` on a link of its own that is not `near`'s.
  bool IsMisled(const Party& sender, const Offer& near, const Offer& far, bool is_one_range) {
    if (!far.on_link || RangeOf(*far.on_link) == RangeOf(*far.address)) {
      // With that range on both hosts, packets take it or nothing: no router sees them.
      return far.on_link && !is_one_range;
    }
    if (is_one_range || far.on_link == near.address) {
      Overlap(RangeOf(*far.on_link) + " on " + sender.name() + " overlaps " +
              RangeOf(*far.address));
    }
    return true;
  }

  void Overlap(const std::string& text) {
    if (ways_.overlaps.size() < kMostOverlaps && std::ranges::count(ways_.overlaps, text) == 0) {
      ways_.overlaps.push_back(text);
    }
  }

  const Party& from_;
  const Party& to_;
  const bool share_fabric_;
  const Routes& routes_;
  std::set<IpAddress> twins_;
  IpWays ways_;
  Rank rank_;  // Of the best so far. Less is better.
};

}  // namespace

IpWays FindIpWays(const Party& from, const Party& to, bool share_fabric, const Routes& routes) {
  return Weigher(from, to, share_fabric, routes).Run();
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
