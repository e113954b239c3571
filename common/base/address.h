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

// Takes "HOST", "HOST:PORT", "IPV6" or "[IPV6]:PORT", and returns it with a port. Returns nothing
// for any other text.
std::optional<std::string> ParseAddress(std::string_view text, int default_port);

// Whether `name` has at most `max_length` letters, digits, '-', '_' and '.', and starts with a
// letter or digit. Such a name is safe in a path, in a command and in "cluster/host".
bool IsPlainName(const std::string& name, std::size_t max_length);

}  // namespace mapperd
