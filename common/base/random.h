// Numbers that nobody can guess. Header-only, since libmapclient-mpi uses it too.
#pragma once

#include <cstdint>
#include <random>
#include <string>

namespace mapperd {

// Never zero.
inline std::uint64_t RandomNumber() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>(1)(device);
}

inline std::string RandomHex(std::size_t digits) {
  std::random_device device;
  std::string text(digits, '0');
  for (char& digit : text) digit = "0123456789abcdef"[device() % 16];
  return text;
}

}  // namespace mapperd
