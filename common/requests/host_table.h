// A cluster's hosts, with their ports and addresses. It is all that a peer cluster may read of a
// map, and it travels in pages, as the replies to kHosts.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/mapfile/reader/mapped_map.h"

namespace mapperd::requests {

// States and networks have the values of mapclient.h. A later release may send further values.
struct HostTable {
  struct Port {
    std::uint64_t guid = 0;
    std::uint16_t lid = 0;
    std::uint8_t state = layout::kPortDown;
    std::uint8_t number = 0;
    bool has_verbs = false;
    bool drained = false;
    std::string device;

    friend bool operator==(const Port&, const Port&) = default;
  };
  struct Address {
    std::string interface;
    std::string text;  // Always a valid IP address, and prefix_length fits its family.
    std::uint32_t prefix_length = 0;
    std::uint32_t network = layout::Address::kOther;
    std::uint32_t port = layout::kNone;  // Or else an index into the host's ports.

    bool is_ipv6() const { return text.find(':') != text.npos; }
    layout::IpAddress bytes() const {
      return layout::ParseIpAddress(text.c_str()).value_or(layout::IpAddress());
    }
    friend bool operator==(const Address&, const Address&) = default;
  };
  struct Host {
    std::string name;
    std::uint32_t state = layout::kHostUnknown;
    bool has_agent = false;
    std::vector<Port> ports;
    std::vector<Address> addresses;

    bool SharesPortWith(const Host& other) const {
      return std::ranges::find_first_of(ports, other.ports, {}, &Port::guid, &Port::guid) !=
             ports.end();
    }
    friend bool operator==(const Host&, const Host&) = default;
  };

  std::string cluster;
  std::uint64_t epoch = 0;
  std::vector<Host> hosts;
};

struct HostPage {
  std::uint64_t epoch = 0;
  std::uint32_t total = 0;  // The number of hosts in all pages.
  std::vector<HostTable::Host> hosts;
};

// Returns nothing if the map file is damaged.
std::optional<HostTable> ReadHostTable(const layout::MappedMap& map);

// Returns the index of the host that `name` names, as mapc_peer_find_name describes.
std::optional<std::uint32_t> FindHost(const HostTable& table, const std::string& name);

// Returns the page that starts at host `first`, and ends with the host that brings its size to
// `target_bytes`. Returns nothing if the map file is damaged.
std::optional<std::string> WritePage(const layout::MappedMap& map, std::uint32_t first,
                                     std::size_t target_bytes);

// Accepts any bytes. Returns nothing if they are malformed or exceed a limit. In texts, each byte
// that is not printable ASCII becomes \xNN.
std::optional<HostPage> ReadPage(std::string_view bytes);

}  // namespace mapperd::requests
