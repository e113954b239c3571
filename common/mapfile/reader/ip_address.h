// IP addresses as the map file keeps them. Header-only, since libmapclient uses it too.
#pragma once

#include <arpa/inet.h>

#include <array>
#include <cstdint>
#include <optional>

namespace mapperd::layout {

using IpAddress = std::array<std::uint8_t, 16>;  // IPv4 is mapped into IPv6.

// Returns nothing unless `text` is a numeric IPv4 or IPv6 address.
inline std::optional<IpAddress> ParseIpAddress(const char* text) {
  IpAddress bytes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (inet_pton(AF_INET, text, &bytes[12]) == 1 || inet_pton(AF_INET6, text, bytes.data()) == 1) {
    return bytes;
  }
  return std::nullopt;
}

}  // namespace mapperd::layout
