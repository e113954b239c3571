#include "core/formats/host_ranges.h"

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "core/fabric/hosts.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::size_t kMostDigits = 9;  // What every reader's integers hold.

// Each with how many digits it has, zeros included.
using Numbers = std::set<std::pair<std::size_t, unsigned long>>;

std::string Spelt(std::size_t digits, unsigned long value) {
  return fmt::format("{:0{}}", value, digits);
}

// A reader pads every number of a range to the digits of its first.
std::string Runs(const Numbers& numbers) {
  std::vector<std::string> runs;
  for (auto next = numbers.begin(); next != numbers.end();) {
    const auto [digits, first] = *next++;
    unsigned long last = first;
    for (; next != numbers.end() && Spelt(next->first, next->second) == Spelt(digits, last + 1);
         ++next) {
      ++last;
    }
    runs.push_back(Spelt(digits, first) + (last == first ? "" : '-' + Spelt(digits, last)));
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
    if (stem == 0 || digits == 0 || digits > kMostDigits) {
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
