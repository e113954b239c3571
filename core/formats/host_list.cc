#include "core/formats/host_list.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/fabric/fabric.h"
#include "core/fabric/hosts.h"
#include "core/formats/lines.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "fmt/format.h"

namespace mapperd {
namespace {

constexpr std::size_t kMaxHostNameBytes = 255;
constexpr std::size_t kNotFound = std::string_view::npos;

using Hosts = std::vector<ListedHost>;

// A list that is being read. A short line can expand to many hosts, each with a long name and a
// copy of the line's options. So the total bytes are limited, as well as the number of hosts.
struct HostListBuilder {
  Hosts hosts;
  std::size_t bytes = 0;

  std::span<ListedHost> Since(std::size_t first) { return std::span(hosts).subspan(first); }
  bool Reserve(std::size_t more) { return (bytes += more) <= kMaxHostListBytes; }
};

absl::Status Bad(std::string_view word, std::string_view why) {
  return absl::InvalidArgumentError(fmt::format("'{}' {}", Printable(word.substr(0, 80)), why));
}

absl::Status TooLarge(std::string_view word) {
  return Bad(word, fmt::format("makes the list larger than {} MiB", kMaxHostListBytes >> 20));
}

absl::Status From(std::string_view origin, const absl::Status& status) {
  return absl::InvalidArgumentError(fmt::format("{}: {}", origin, std::string(status.message())));
}

bool IsNumber(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, absl::ascii_isdigit);
}

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

// Literal text, followed by a number from some ranges. A pattern is a sequence of these parts.
struct PatternPart {
  struct Range {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    std::size_t digits = 0;  // The digits of `first` as typed: "08-10" gives 08, 09 and 10.
  };
  std::string_view text;
  std::vector<Range> ranges;  // Empty in a pattern's last part.
};

std::optional<std::vector<PatternPart::Range>> ParseRanges(std::string_view text) {
  std::vector<PatternPart::Range> ranges;
  Fields fields(text);
  do {
    const std::string_view from = fields.rest();
    std::uint32_t first = 0;
    if (!fields.Number(first)) return std::nullopt;
    std::uint32_t last = first;
    if (fields.Take("-") && (!fields.Number(last) || last < first)) return std::nullopt;
    const std::size_t digits = std::min(from.find_first_not_of("0123456789"), from.size());
    ranges.push_back({first, last, digits});
  } while (fields.Take(","));
  return fields.rest().empty() ? std::optional(std::move(ranges)) : std::nullopt;
}

// Adds every name that `parts` expand to. `name` holds the text of the earlier parts.
bool AddNames(std::string& name, std::span<const PatternPart> parts, Hosts& hosts) {
  const std::size_t length = name.append(parts.front().text).size();
  if (length > kMaxHostNameBytes) return false;
  if (parts.size() == 1) return IsHostWord(hosts.emplace_back(ListedHost{name}).name);
  for (const PatternPart::Range& range : parts.front().ranges) {
    for (std::uint64_t number = range.first; number <= range.last; ++number) {
      const fmt::format_int digits(number);
      name.resize(length);
      name.append(range.digits - std::min(range.digits, digits.size()), '0');
      name.append(digits.data(), digits.size());
      if (!AddNames(name, parts.subspan(1), hosts)) return false;
    }
  }
  return true;
}

absl::Status Expand(std::string_view pattern, HostListBuilder& list) {
  std::vector<PatternPart> parts;
  std::uint64_t count = 1;
  std::size_t longest = 0;
  std::string_view rest = pattern;
  for (std::size_t open = rest.find('['); open != kNotFound; open = rest.find('[')) {
    const std::size_t close = rest.find(']', open);
    if (close == kNotFound) return Bad(pattern, "lacks a ']'");
    auto ranges = ParseRanges(rest.substr(open + 1, close - open - 1));
    if (!ranges) return Bad(pattern, "has a bad range; write rising numbers, as in node[01-16,20]");
    std::uint64_t numbers = 0;
    std::size_t digits = 0;
    for (const PatternPart::Range& range : *ranges) {
      numbers += range.last - range.first + 1;
      digits = std::max({digits, range.digits, fmt::format_int(range.last).size()});
    }
    longest += open + digits;
    constexpr std::uint64_t kTooMany = kMaxListedHosts + 1;
    count = std::min(count * std::min(numbers, kTooMany), kTooMany);
    parts.push_back({rest.substr(0, open), *std::move(ranges)});
    rest.remove_prefix(close + 1);
  }
  if (list.hosts.size() + count > kMaxListedHosts) {
    return Bad(pattern, fmt::format("makes the list longer than {} hosts", kMaxListedHosts));
  }
  if (!list.Reserve(count * (longest + rest.size()))) return TooLarge(pattern);
  parts.push_back({rest});
  std::string name;
  return AddNames(name, parts, list.hosts) ? absl::OkStatus() : Bad(pattern, "is no host name");
}

// Whether `text` continues `word` despite a space between them, as in "slots = 4" and "a : 4". An
// IPv6 address may start or end with "::".
bool Continues(std::string_view word, std::string_view text) {
  if (word.ends_with('=') || text.starts_with('=')) return true;
  if (word.find(':') == kNotFound) return text.starts_with(':') && !text.starts_with("::");
  return word.find(':') == word.size() - 1 && absl::ascii_isdigit(text.front());
}

// Splits at spaces, commas, semicolons and quotes, but not in brackets or next to '=' or ':'.
std::vector<std::string> WordsOf(std::string_view text) {
  std::vector<std::string> words;
  bool in_brackets = false;
  bool apart = true;
  while (!text.empty()) {
    const char c = text.front();
    const std::size_t bytes = text.starts_with("\u00a0") ? 2 : 1;  // A no-break space.
    const std::string_view from_here = std::exchange(text, text.substr(bytes));
    const bool is_space = bytes > 1 || absl::ascii_isspace(c);
    // Hydra's "binding=user:0,1" is one word.
    const bool in_binding = !apart && words.back().starts_with("binding=") && c == ',';
    if (is_space ||
        (!in_brackets && !in_binding && std::string_view(",;\"'").find(c) != kNotFound)) {
      apart = !in_brackets;
      if (in_brackets) words.back() += ' ';
      continue;
    }
    if (apart && (words.empty() || !Continues(words.back(), from_here))) words.emplace_back();
    words.back() += c;
    apart = false;
    if (c == '[' || c == ']') in_brackets = c == '[';
  }
  return words;
}

absl::Status SetSlots(std::string_view word, std::string_view digits, std::span<ListedHost> hosts) {
  std::uint64_t slots = 0;
  if (!IsNumber(digits) || !Fields(digits).Number(slots) || slots > kMaxSlots) {
    return Bad(word, fmt::format("gives no number of slots from 0 to {}", kMaxSlots));
  }
  for (ListedHost& host : hosts) {
    if (host.slots) return Bad(word, "gives a host's slots a second time");
    host.slots = slots;
  }
  return absl::OkStatus();
}

// Applies a "key=value" option to the hosts from index `first` on.
absl::Status AddOption(std::string_view word, HostListBuilder& list, std::size_t first) {
  const std::span<ListedHost> hosts = list.Since(first);
  const std::size_t equals = word.find('=');
  const std::string key = absl::AsciiStrToLower(std::string(word.substr(0, equals)));
  const std::string_view value = word.substr(equals + 1);
  if (IsOneOf(key, {"slots", "count", "cpu"})) return SetSlots(word, value, hosts);
  const bool is_hydras = IsOneOf(key, {"binding", "ifhn", "user"});
  if (!is_hydras &&
      !IsOneOf(key, {"max_slots", "max-slots", "slots_max", "slots-max", "username", "user_name",
                     "user-name", "port", "boards", "sockets", "cores"})) {
    return Bad(word, "is no option of a host file; slots=N gives the slots");
  }
  // The option is written out again later, and must still be one word then.
  if (value.empty() || word.size() > kMaxHostNameBytes || Printable(value) != value ||
      value.find_first_of(" #=[]") != kNotFound) {
    return Bad(word, "has a bad value");
  }
  if (!list.Reserve(hosts.size() * (word.size() + 1))) return TooLarge(word);
  for (ListedHost& host : hosts) {
    if (host.rest.size() > kMaxHostNameBytes) return Bad(word, "is one option too many");
    host.rest += fmt::format("{}{}={}", host.rest.empty() ? "" : " ", key, value);
    host.form = is_hydras ? HostForm::kHydra : HostForm::kOpenMpi;
  }
  return absl::OkStatus();
}

// "PATTERN", "USER@PATTERN" or "PATTERN:SLOTS". With more colons it is an IPv6 address.
absl::Status AddHosts(std::string_view word, HostListBuilder& list) {
  const std::size_t first = list.hosts.size();
  const std::size_t at = word.find('@');
  const std::string_view name = word.substr(at == kNotFound ? 0 : at + 1);
  const std::size_t colon = std::ranges::count(name, ':') == 1 ? name.find(':') : kNotFound;
  absl::Status status = Expand(name.substr(0, colon), list);
  if (colon != kNotFound) status.Update(SetSlots(word, name.substr(colon + 1), list.Since(first)));
  if (at != kNotFound)
    status.Update(AddOption(fmt::format("username={}", word.substr(0, at)), list, first));
  return status;
}

// A count or an option applies to the run of host names just before it.
absl::Status AddWords(std::string_view text, HostListBuilder& list) {
  std::size_t first = list.hosts.size();
  bool after_name = false;
  for (const std::string& word : WordsOf(text)) {
    const bool is_option = word.find('=') != kNotFound;
    const bool is_name = !is_option && !IsNumber(word);
    if (is_name && !after_name) first = list.hosts.size();
    after_name = is_name;
    const std::span<ListedHost> named = list.Since(first);
    if (!is_name && named.empty()) return Bad(word, "follows no host's name");
    RETURN_IF_ERROR(is_name     ? AddHosts(word, list)
                    : is_option ? AddOption(word, list, first)
                                : SetSlots(word, word, named));
  }
  return absl::OkStatus();
}

absl::Status AddLine(std::string_view text, HostListBuilder& list) {
  text = text.substr(0, text.find('#'));
  Fields fields(text);
  fields.Word();
  const bool has_count = IsNumber(fields.Word());
  const std::string_view rest = fields.rest();
  const std::string_view queue = fields.Word();
  const std::string_view processors = fields.Word();
  const bool has_queue = queue.find('@') != kNotFound || queue.ends_with(".q") ||
                         IsOneOf(processors, {"UNDEFINED", "<NULL>"});
  if (!has_count || !has_queue || queue.find('=') != kNotFound) return AddWords(text, list);
  const std::string kept =
      fmt::format("{} {}", queue, processors.empty() ? "UNDEFINED" : processors);
  // Leaves room in a line for any host name.
  constexpr std::size_t kMaxKeptBytes = kMaxLineBytes - 2 * kMaxHostNameBytes;
  if (!fields.rest().empty() || kept.size() > kMaxKeptBytes || Printable(kept) != kept) {
    return Bad(rest, "is not Grid Engine's queue and processors");
  }
  const std::size_t first = list.hosts.size();
  RETURN_IF_ERROR(AddWords(text.substr(0, rest.data() - text.data()), list));
  if (!list.Reserve(list.Since(first).size() * kept.size())) return TooLarge(rest);
  for (ListedHost& host : list.Since(first)) {
    host.rest = kept;
    host.form = HostForm::kGridEngine;
  }
  return absl::OkStatus();
}

absl::StatusOr<Hosts> UnlessEmpty(std::string_view origin, Hosts hosts) {
  if (hosts.empty()) return absl::InvalidArgumentError(fmt::format("{} names no host", origin));
  return hosts;
}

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

bool IsHostWord(std::string_view word) {
  const bool is_ipv6 = std::ranges::count(word, ':') > 1;
  return !word.empty() && word.size() <= kMaxHostNameBytes && word.front() != '-' &&
         !IsNumber(word) && std::ranges::all_of(word, [&](char c) {
           if (is_ipv6) return absl::ascii_isxdigit(c) || c == ':' || c == '.';
           return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || c == '/';
         });
}

absl::StatusOr<Hosts> ParseHostFile(std::string_view file, std::string_view text) {
  HostListBuilder list;
  RETURN_IF_ERROR(ReadLines(file, text, kMaxHostListBytes, [&](const Line& line) {
    const absl::Status added = AddLine(line.text, list);
    return added.ok() ? added : line.Error(std::string(added.message()));
  }));
  return UnlessEmpty(file, std::move(list.hosts));
}

absl::StatusOr<Hosts> ParseHosts(std::string_view origin, std::string_view text) {
  HostListBuilder list;
  if (absl::Status status = AddWords(text, list); !status.ok()) return From(origin, status);
  return UnlessEmpty(origin, std::move(list.hosts));
}

absl::Status AddSlurmCounts(std::string_view origin, std::string_view counts, Hosts& hosts) {
  std::vector<std::uint32_t> slots;
  Fields fields(counts);
  bool fits = true;
  do {
    std::uint32_t count = 0;
    std::size_t times = 1;
    fits = fields.Number(count) && count <= kMaxSlots &&
           (!fields.Take("(x") || (fields.Number(times) && fields.Take(")"))) &&
           times <= hosts.size() - slots.size();
    if (fits) slots.insert(slots.end(), times, count);
  } while (fits && fields.Take(","));
  if (!fits || !fields.rest().empty() || slots.size() != hosts.size()) {
    return From(origin, Bad(counts, fmt::format("is not one count for each of the {} hosts",
                                                hosts.size())));
  }
  for (std::size_t i = 0; i < hosts.size(); ++i) hosts[i].slots = slots[i];
  return absl::OkStatus();
}

absl::Status RequireCluster(const std::vector<ListedHost>& hosts, std::string_view cluster) {
  const auto cluster_of = [&](const ListedHost& host) {
    const std::size_t slash = host.name.find('/');
    return absl::AsciiStrToLower(slash == std::string::npos ? std::string(cluster)
                                                            : host.name.substr(0, slash));
  };
  if (hosts.empty()) return absl::OkStatus();
  const std::string first = cluster_of(hosts[0]);
  for (const ListedHost& host : hosts) {
    if (cluster_of(host) == first) continue;
    return absl::InvalidArgumentError(fmt::format(
        "{} and {} are of different clusters, and one launch stays inside one: start a job on "
        "each, and join them with MPI_Comm_accept and MPI_Comm_connect",
        hosts[0].name, host.name));
  }
  if (first == cluster_of({})) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("{} is not of this map's cluster: launch from a host of {}, and reach that job "
                  "with MPI_Comm_connect",
                  hosts[0].name, first));
}

std::string FormatHost(const ListedHost& host, HostForm form) {
  const std::string rest = host.form == form && !host.rest.empty() ? ' ' + host.rest : "";
  if (form == HostForm::kGridEngine) {
    return fmt::format("{} {}{}\n", host.name, host.slots.value_or(1),
                       rest.empty() ? " UNDEFINED UNDEFINED" : rest);
  }
  // With no count, Open MPI uses the host's number of cores.
  if (!host.slots) return fmt::format("{}{}\n", host.name, rest);
  return fmt::format("{}{}{}{}\n", host.name,
                     form == HostForm::kHydra ? ":" : " slots=", *host.slots, rest);
}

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
