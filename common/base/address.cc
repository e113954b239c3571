#include "common/base/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "fmt/core.h"

namespace mapperd {

bool IsPlainName(const std::string& name, std::size_t max_length) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return name.size() <= max_length && absl::ascii_isalnum(name[0]) &&
         std::ranges::all_of(name, plain);
}

std::optional<std::string> ParseAddress(std::string_view text, int default_port) {
  std::string host(text);
  int port = default_port;
  const std::size_t colon = text.rfind(':');
  if (colon != text.npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
    if (!absl::SimpleAtoi(host.substr(colon + 1), &port)) return std::nullopt;
    host.resize(colon);
  }
  if (port < 0 || port > 0xffff) return std::nullopt;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (in6_addr ipv6; inet_pton(AF_INET6, host.c_str(), &ipv6) == 1) {
    return fmt::format("[{}]:{}", host, port);
  }
  return IsPlainName(host, 253) ? std::optional(fmt::format("{}:{}", host, port)) : std::nullopt;
}

}  // namespace mapperd
