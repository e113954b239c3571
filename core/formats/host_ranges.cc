#include "core/formats/host_ranges.h"

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "core/fabric/hosts.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::size_t kMaxDigits = 9;  // Fits the integers of every reader.

// Each number as its count of digits, with leading zeros, and its value.
using Numbers = std::set<std::pair<std::size_t, unsigned long>>;

std::string Padded(std::size_t digits, unsigned long value) {
  return fmt::format("{:0{}}", value, digits);
}

// A reader pads every number of a range to the width of its first number, so a run ends where that
// would give the wrong text.
std::string Runs(const Numbers& numbers) {
  std::vector<std::string> runs;
  for (auto next = numbers.begin(); next != numbers.end();) {
    const auto [digits, first] = *next++;
    unsigned long last = first;
    for (; next != numbers.end() && Padded(next->first, next->second) == Padded(digits, last + 1);
         ++next) {
      ++last;
    }
    runs.push_back(Padded(digits, first) + (last == first ? "" : '-' + Padded(digits, last)));
  }
  return absl::StrJoin(runs, ",");
}

}  // namespace

std::vector<std::string> HostRanges(std::span<const std::string> names) {
  std::set<std::string, decltype(&NaturalLess)> ranges(NaturalLess);
  std::map<std::string, Numbers> by_stem;
  for (const std::string& name : names) {
    const std::size_t stem = name.find_last_not_of("0123456789") + 1;
    const std::size_t digits = name.size() - stem;
    if (stem == 0 || digits == 0 || digits > kMaxDigits) {
      ranges.insert(name);
    } else {
      by_stem[name.substr(0, stem)].emplace(digits, std::stoul(name.substr(stem)));
    }
  }
  for (const auto& [stem, numbers] : by_stem) {
    ranges.insert(numbers.size() == 1 ? stem + Runs(numbers)
                                      : fmt::format("{}[{}]", stem, Runs(numbers)));
  }
  return {ranges.begin(), ranges.end()};
}

std::string FormatHostRanges(std::span<const std::string> names) {
  return absl::StrJoin(HostRanges(names), ",");
}

}  // namespace mapperd
