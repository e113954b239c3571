#include "tools/mapctl/prove/netlink.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <poll.h>

namespace mapperd::prove {

Netlink::Netlink(int protocol)
    : socket_(nl_socket_alloc(), nl_socket_free), error_(nl_connect(socket_.get(), protocol)) {
  nl_socket_disable_auto_ack(socket_.get());
  nl_socket_disable_seq_check(socket_.get());
  nl_socket_set_msg_buf_size(socket_.get(), 1 << 15);
}

int Netlink::fd() const { return nl_socket_get_fd(socket_.get()); }

int Netlink::Receive(const Handler& handle) {
  const auto call = [](nl_msg* message, void* handler) -> int {
    (*static_cast<const Handler*>(handler))(nlmsg_hdr(message));
    return NL_OK;
  };
  nl_socket_modify_cb(socket_.get(), NL_CB_VALID, NL_CB_CUSTOM, call,
                      const_cast<Handler*>(&handle));
  return nl_recvmsgs_default(socket_.get());
}

absl::Status Netlink::Ask(int type, int flags, std::span<const std::byte> header,
                          std::initializer_list<Attribute> attributes, const Handler& handle) {
  const std::unique_ptr<nl_msg, decltype(&nlmsg_free)> request(nlmsg_alloc_simple(type, flags),
                                                               nlmsg_free);
  if (!header.empty()) {
    nlmsg_append(request.get(), const_cast<std::byte*>(header.data()), header.size(),
                 NLMSG_ALIGNTO);
  }
  for (const auto& [kind, value] : attributes) {
    nla_put(request.get(), kind, value.size(), value.data());
  }
  int result = error_;
  if (result >= 0) result = nl_send_auto(socket_.get(), request.get());
  if (result >= 0) result = Receive(handle);
  return result >= 0 ? absl::OkStatus() : absl::UnavailableError(nl_geterror(result));
}

void Netlink::Subscribe(std::initializer_list<int> groups) {
  nl_socket_set_buffer_size(socket_.get(), 1 << 24, 0);  // The kernel cuts it to rmem_max.
  for (const int group : groups) nl_socket_add_membership(socket_.get(), group);
}

void Netlink::Drain(const Handler& handle) {
  for (pollfd news{.fd = fd(), .events = POLLIN}; poll(&news, 1, 0) > 0;) Receive(handle);
}

const nlattr* NestedAttribute(const nlattr* nest, int type) {
  return nla_find(static_cast<nlattr*>(nla_data(nest)), nla_len(nest), type);
}

std::span<const std::byte> AttributeOf(nlmsghdr* message, int header_size, int type) {
  const nlattr* found = nlmsg_find_attr(message, header_size, type);
  if (found == nullptr) return {};
  return {static_cast<const std::byte*>(nla_data(found)), static_cast<std::size_t>(nla_len(found))};
}

}  // namespace mapperd::prove
