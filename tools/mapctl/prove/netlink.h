// Queries the kernel over netlink. None of the queries needs a privilege.
#pragma once

#include <linux/netlink.h>

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>

#include "absl/status/status.h"

struct nl_sock;  // libnl's headers clash with linux/tcp.h.

namespace mapperd::prove {

class Netlink {
 public:
  using Handler = std::function<void(nlmsghdr*)>;
  struct Attribute {
    int type;
    std::span<const std::byte> value;
  };

  // A failure to connect is returned by Ask().
  explicit Netlink(int protocol);

  // Sends `header` and `attributes`, and calls `handle` for each message of the answer.
  absl::Status Ask(int type, int flags, std::span<const std::byte> header,
                   std::initializer_list<Attribute> attributes, const Handler& handle);

  // Joins multicast groups. A failure to join is not reported, and nor are messages that overflow
  // the buffer.
  void Subscribe(std::initializer_list<int> groups);
  void Drain(const Handler& handle);  // Never waits.
  int fd() const;

 private:
  int Receive(const Handler& handle);

  std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket_;
  int error_;
};

// Returns an attribute inside `nest`, or null.
const nlattr* NestedAttribute(const nlattr* nest, int type);
// Returns the value of an attribute that follows a header of `header_size` bytes. Empty if it is
// missing.
std::span<const std::byte> AttributeOf(nlmsghdr* message, int header_size, int type);

template <typename T>
std::span<const std::byte> BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace mapperd::prove
