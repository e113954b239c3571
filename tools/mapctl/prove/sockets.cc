#include "tools/mapctl/prove/sockets.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "core/util/status_macros.h"

namespace mapperd::prove {
namespace {

// Bits for two of the kernel's TCP states. The header that names them clashes with linux/tcp.h.
constexpr unsigned kTimeWait = 1U << 6;
constexpr unsigned kListen = 1U << 10;

std::array<std::uint8_t, 16> AddressOf(int family, const __be32* words) {
  std::array<std::uint8_t, 16> address{};
  if (family == AF_INET) {
    address[10] = address[11] = 0xff;
    std::memcpy(&address[12], words, 4);
  } else {
    std::memcpy(address.data(), words, address.size());
  }
  return address;
}

Netlink::Handler AppendTo(std::vector<Socket>& sockets, int protocol) {
  return [&sockets, protocol](nlmsghdr* message) {
    const auto& head = *static_cast<const inet_diag_msg*>(NLMSG_DATA(message));
    const auto counts = AttributeOf(message, sizeof head, INET_DIAG_INFO);
    if (protocol == IPPROTO_TCP && counts.empty()) return;  // Not a full socket.
    tcp_info info{};
    std::copy_n(counts.begin(), std::min(counts.size(), sizeof info),
                reinterpret_cast<std::byte*>(&info));
    const inet_diag_sockid& id = head.id;
    sockets.push_back(
        {.cookie = Cookie{std::uint64_t{id.idiag_cookie[1]} << 32 | id.idiag_cookie[0]},
         .inode = Inode{head.idiag_inode},
         .user = head.idiag_uid,
         .flow = {AddressOf(head.idiag_family, id.idiag_src),
                  AddressOf(head.idiag_family, id.idiag_dst), id.idiag_if},
         .sent = info.tcpi_bytes_sent - info.tcpi_bytes_retrans,
         .idle = std::chrono::milliseconds(info.tcpi_last_data_sent)});
  };
}

absl::StatusOr<std::vector<Socket>> ReadSockets(std::uint8_t protocol) {
  Netlink netlink(NETLINK_SOCK_DIAG);
  std::vector<Socket> sockets;
  for (const std::uint8_t family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 request{.sdiag_family = family,
                                   .sdiag_protocol = protocol,
                                   .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                   .idiag_states = ~(kTimeWait | kListen)};
    RETURN_IF_ERROR(netlink.Ask(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, BytesOf(request), {},
                                AppendTo(sockets, protocol)));
  }
  return sockets;
}

}  // namespace

absl::StatusOr<std::vector<Socket>> ReadTcpSockets() { return ReadSockets(IPPROTO_TCP); }
absl::StatusOr<std::vector<Socket>> ReadUdpSockets() { return ReadSockets(IPPROTO_UDP); }

ClosedSockets::ClosedSockets() : netlink_(NETLINK_SOCK_DIAG) {
  netlink_.Subscribe({SKNLGRP_INET_TCP_DESTROY, SKNLGRP_INET6_TCP_DESTROY});
}

std::vector<Socket> ClosedSockets::Take() {
  std::vector<Socket> sockets;
  netlink_.Drain(AppendTo(sockets, IPPROTO_TCP));
  return sockets;
}

}  // namespace mapperd::prove
