// Host names and TCP addresses, as admins type them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mapperd {

// For an address that names no port.
inline constexpr int kDefaultPort = 7473;
inline constexpr int kDefaultEtcdPort = 2379;
inline constexpr int kDefaultMetricsPort = 9473;

// Completes "HOST", "HOST:PORT", "IPV6" or "[IPV6]:PORT" to a form with a port, if it is one.
std::optional<std::string> ParseAddress(std::string_view text, int default_port);

// Such a name is safe in a path, a command and "cluster/host".
bool IsPlainName(const std::string& name, std::size_t most);

}  // namespace mapperd
