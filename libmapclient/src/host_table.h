// A cluster's hosts, ports and addresses: all that a peer may read of a map. The daemon uses this
// too, so it needs only the public functions of a snapshot.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/mapfile/reader/ip_address.h"
#include "mapclient.h"

namespace mapclient {

struct HostTable {
  struct Port {
    std::uint64_t guid = 0;
    std::uint16_t lid = 0;
    std::uint8_t state = MAPC_PORT_DOWN;
    std::uint8_t number = 0;
    bool has_verbs = false;
    bool drained = false;
    std::string device;

    friend bool operator==(const Port&, const Port&) = default;
  };
  struct Address {
    std::string interface;
    std::string text;  // Always an IP address, with a prefix length that fits it.
    std::uint32_t prefix_length = 0;
    std::uint32_t network = MAPC_NETWORK_OTHER;
    std::uint32_t port = MAPC_NONE;  // Or else an index of the host's ports.

    bool is_ipv6() const { return text.find(':') != text.npos; }
    mapperd::layout::IpAddress bytes() const {
      return mapperd::layout::ParseIpAddress(text.c_str()).value_or(mapperd::layout::IpAddress());
    }
    friend bool operator==(const Address&, const Address&) = default;
  };
  struct Host {
    std::string name;
    std::uint32_t state = MAPC_HOST_UNKNOWN;
    bool has_agent = false;
    std::vector<Port> ports;
    std::vector<Address> addresses;

    friend bool operator==(const Host&, const Host&) = default;
  };

  std::string cluster;
  std::uint64_t epoch = 0;
  std::vector<Host> hosts;
};

mapc_status ReadHostTable(const mapc_snapshot* map, HostTable& table);

// As mapc_peer_find_name.
std::optional<std::uint32_t> FindHost(const HostTable& table, std::string_view name);

// A table travels in pages. This makes the one that starts at host `first`, and ends with the host
// that takes it past `enough_bytes`.
mapc_status WritePage(const mapc_snapshot* map, std::uint32_t first, std::size_t enough_bytes,
                      std::string& page);

struct HostPage {
  std::uint64_t epoch = 0;
  std::uint32_t total = 0;  // Of all pages' hosts.
  std::vector<HostTable::Host> hosts;
};
// Takes any bytes. Nothing if they are malformed or past a limit. Texts come out printable.
std::optional<HostPage> ReadPage(std::string_view bytes);

}  // namespace mapclient
