// Numbers of things, for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "fmt/format.h"

namespace mapperd {

// "11,664".
inline std::string WithCommas(std::uint64_t count) {
  return fmt::format("{}", fmt::group_digits(count));
}

// "1 cable", "2,115 cables". Pass `many` if the plural is not `one` plus an s.
inline std::string Pluralize(std::uint64_t count, std::string_view one,
                             std::string_view many = "") {
  if (count == 1) return fmt::format("1 {}", one);
  return WithCommas(count) + ' ' + (many.empty() ? std::string(one) + 's' : std::string(many));
}

}  // namespace mapperd
