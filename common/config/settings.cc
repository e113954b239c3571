#include "common/config/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/config/keys.h"
#include "core/formats/lines.h"
#include "core/util/printable.h"
#include "core/util/spelling.h"
#include "core/util/status_macros.h"
#include "fmt/format.h"

namespace mapperd {
namespace {

using namespace config;
using std::chrono::milliseconds;

std::string_view Unquoted(std::string_view name) {
  const bool is_quoted =
      name.size() > 2 && (name[0] == '"' || name[0] == '\'') && name.back() == name[0];
  return is_quoted ? name.substr(1, name.size() - 2) : name;
}

// One line of the file that holds more than a comment.
struct SourceLine {
  std::string text;     // As the user wrote it.
  std::string toml;     // As toml++ is given it.
  std::string section;  // The header above it, followed by a dot. Empty above the first header.
};

// `line` up to its comment, which may be in any encoding.
std::string_view WithoutComment(std::string_view line) {
  char quote = '\0';
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (quote == '\0' && line[i] == '#') return Trim(line.substr(0, i));
    if (quote == '"' && line[i] == '\\') {
      ++i;
    } else if (line[i] == quote) {
      quote = '\0';
    } else if (quote == '\0' && (line[i] == '"' || line[i] == '\'')) {
      quote = line[i];
    }
  }
  return line;
}

// Allows two things that TOML does not: no-break spaces around the '=', which come with text pasted
// from a web page, and an m_key of 2^63 or more, which no TOML integer can hold.
std::string AsToml(std::string_view code) {
  const std::size_t equals = code.find('=');
  if (equals == code.npos) return std::string(code);
  const std::string_view name = Trim(code.substr(0, equals));
  std::string value(Trim(code.substr(equals + 1)));
  if (Unquoted(name) == "m_key" && value.starts_with("0x")) {
    std::erase(value, '_');
    value = fmt::format("'{}'", value);
  }
  return fmt::format("{} = {}", name, value);
}

// Reads a whole file with toml++, and reports its first fault under the key that it belongs to.
class Parser {
 public:
  explicit Parser(std::string_view file) : file_(file) {}

  absl::StatusOr<Settings> Parse(std::string_view text) {
    std::string section;
    RETURN_IF_ERROR(ReadLines(file_, text, kMaxSettingsBytes, [&](const Line& line) {
      const std::string_view code = WithoutComment(line.text);
      if (code.empty()) return absl::OkStatus();
      if (code.starts_with('['))
        section = fmt::format("{}.", Trim(code.substr(1, code.size() - 2)));
      lines_[line.number] = {std::string(line.text), AsToml(code), section};
      return absl::OkStatus();
    }));
    int fault_line = 0;
    if (const std::optional<toml::table> table = ParseBefore(INT_MAX, fault_line)) {
      RETURN_IF_ERROR(Apply(*table));
      return settings_;
    }
    // The fault is in the statement that starts on that line, or else in a list that starts above
    // it. The statements before that one may have faults of their own, which come first.
    auto statement = std::prev(lines_.upper_bound(fault_line));
    std::optional<toml::table> before = ParseBefore(statement->first, fault_line);
    if (!before) {
      do {
        --statement;
      } while (statement != lines_.begin() && !absl::StrContains(statement->second.toml, '='));
      before = ParseBefore(statement->first, fault_line);
    }
    if (before) RETURN_IF_ERROR(Apply(*before));
    const auto& [number, line] = *statement;
    if (line.toml.starts_with('[')) return SectionError(number);
    const std::string before_value = line.toml.substr(0, line.toml.find_first_of("=:"));
    const std::string_view name = Fields(before_value).Word();
    return Set(line.section + std::string(Unquoted(name)), nullptr, number);
  }

 private:
  struct Value {
    std::string name;  // With its tables' names, as in "peers.beta.authority".
    const toml::node* node;
  };

  // Parses the lines above line `end`. If they are not TOML, says on which line that shows.
  std::optional<toml::table> ParseBefore(int end, int& fault_line) const {
    std::string document;
    int last = 1;
    for (auto line = lines_.begin(); line != lines_.lower_bound(end); ++line) {
      document.append(line->first - std::exchange(last, line->first), '\n') += line->second.toml;
    }
    try {
      return toml::parse(document);
    } catch (const toml::parse_error& error) {
      fault_line = std::max<int>(error.source().begin.line, lines_.begin()->first);
      return std::nullopt;
    }
  }

  // A table stays whole if it is empty or if it is a section that we do not have.
  void Flatten(const toml::table& table, const std::string& prefix, std::vector<Value>& values) {
    for (const auto& [key, node] : table) {
      const std::string name = prefix + std::string(key.str());
      const toml::table* inner = node.as_table();
      if (inner && (name == "peers" || (!inner->empty() && !IsUnknownSection(name, node)))) {
        Flatten(*inner, name + ".", values);
      } else {
        values.push_back({name, &node});
      }
    }
  }

  static int LineOf(const toml::node& node) { return static_cast<int>(node.source().begin.line); }

  bool IsUnknownSection(std::string_view name, const toml::node& node) {
    return !name.starts_with("peers.") && lines_[LineOf(node)].toml.starts_with('[');
  }

  absl::Status Apply(const toml::table& table) {
    std::vector<Value> values;
    Flatten(table, "", values);
    std::ranges::sort(values, {}, [](const Value& value) { return LineOf(*value.node); });
    for (const auto& [name, node] : values) {
      if (IsUnknownSection(name, *node)) return SectionError(LineOf(*node));
      // An empty section adds its peer, whose keys are then reported as missing.
      if (node->is_table() && PeerKey(name + ".authority", settings_.peers).ok()) continue;
      RETURN_IF_ERROR(Set(name, node, LineOf(*node)));
    }
    return absl::OkStatus();
  }

  // A null `value` stands for one that is not valid TOML, and always gives an error.
  absl::Status Set(const std::string& name, const toml::node* value, int number) {
    const Line line{file_, number, lines_[number].text};
    const absl::StatusOr<Key> key = Find(name);
    if (!key.ok()) return line.Error(std::string(key.status().message()));
    if (const auto [first, is_new] = line_of_key_.emplace(key->name, number); !is_new) {
      return line.Error(
          fmt::format("{} is already set on line {}; keep one of the two", name, first->second));
    }
    if (value != nullptr && key->reader.read(*value)) return absl::OkStatus();
    const bool may_hold_m_key =
        key->reader.secret || absl::StrContains(lines_[number].text, "m_key");
    return line.Error(
        fmt::format("{}{}{} must be {}; write it like {} = {}",
                    may_hold_m_key ? "" : Printable(line.text) + ": ",
                    value == nullptr ? "this is not valid TOML: " : "", name, key->reader.wanted,
                    std::string(absl::StripPrefix(name, lines_[number].section)), key->example));
  }

  absl::Status SectionError(int number) {
    const Line line{file_, number};
    if (absl::StrContains(lines_[number].toml, "peer")) {
      return line.Error(fmt::format("this section is misspelt or repeated; {}", kHowToListPeers));
    }
    return line.Error("the settings have no sections other than [peers.NAME]; remove this line");
  }

  absl::StatusOr<Key> Find(std::string_view name) {
    const bool is_of_peer =
        name == "peers" || name.starts_with("peers.") || name.starts_with("peer.");
    const std::string_view own_name = is_of_peer ? name.substr(name.rfind('.') + 1) : name;
    const auto key = std::ranges::find(keys_, own_name, &Key::name);
    if (is_of_peer && (key == keys_.end() || own_name == "candidates")) {
      return PeerKey(name, settings_.peers);
    }
    if (key == keys_.end()) return absl::InvalidArgumentError(Unknown(name));
    if (!is_of_peer) return *key;
    return absl::InvalidArgumentError(fmt::format(
        "{} is no setting of a peer; move it above the first [peers.NAME] section", own_name));
  }

  std::string Unknown(std::string_view name) const {
    std::vector<std::string_view> names;
    names.reserve(keys_.size());
    for (const Key& key : keys_) names.push_back(key.name);
    // A stray line that looks like no name may be the M_Key on its own.
    const bool shown = !name.empty() && std::ranges::none_of(name, absl::ascii_isdigit);
    const auto nearest = Nearest(name, names);
    return fmt::format("unknown setting{}; {}", shown ? " '" + Printable(name) + "'" : "",
                       nearest ? fmt::format("did you mean {}?", *nearest)
                               : fmt::format("the settings are {}", fmt::join(names, ", ")));
  }

  const std::string_view file_;
  Settings settings_;
  const std::vector<Key> keys_ = Keys(settings_);
  std::map<int, SourceLine> lines_;  // By number.
  std::map<std::string, int> line_of_key_;
};

// Returns the first fault that involves several keys.
std::optional<std::string> Conflict(const Settings& settings) {
  if (settings.credential.empty() != settings.candidates.empty()) {
    return "credential and candidates go together; `mapctl init` writes both";
  }
  if (settings.credential.empty() && !(settings.etcd.empty() && settings.listen.empty())) {
    return "etcd and listen need a credential; `mapctl init` writes one";
  }
  for (const PeerCluster& peer : settings.peers) {
    if (settings.credential.empty()) return "peers need a credential; `mapctl init` writes one";
    if (absl::EqualsIgnoreCase(peer.name, settings.cluster)) {
      return fmt::format("the peer {} has this cluster's own name", peer.name);
    }
    if (peer.candidates.empty() || peer.authority.empty()) {
      return fmt::format("peers.{}.{} is missing; {}", peer.name,
                         peer.candidates.empty() ? "candidates" : "authority", kHowToListPeers);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string ThisHostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return {name.data(), std::strcspn(name.data(), ".")};
}

std::optional<milliseconds> ParseDuration(std::string_view text) {
  using namespace std::chrono_literals;
  constexpr std::array<std::pair<std::string_view, milliseconds>, 5> kUnits = {
      {{"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}, {"d", 24h}}};
  Fields fields(text);
  const std::string number(fields.rest().substr(0, fields.rest().find_first_not_of("0123456789.")));
  double count = 0;
  if (!absl::SimpleAtod(number, &count) || !fields.Take(number)) return std::nullopt;
  for (const auto& [name, unit] : kUnits) {
    if (fields.rest() == name && count * unit <= std::chrono::days(3650)) {
      return std::chrono::round<milliseconds>(count * unit);
    }
  }
  return std::nullopt;
}

absl::StatusOr<Settings> ParseSettings(std::string_view name, std::string_view text) {
  ASSIGN_OR_RETURN(Settings settings, Parser(name).Parse(text));
  if (const auto conflict = Conflict(settings)) {
    return absl::InvalidArgumentError(fmt::format("{}: {}", name, *conflict));
  }
  if (settings.run_dir.native().size() > kMaxRunDirBytes) {
    return absl::InvalidArgumentError(
        fmt::format("MAPPERD_RUN_DIR is too long to hold sockets; choose a path of at most {} "
                    "bytes, or set run_dir in {}",
                    kMaxRunDirBytes, name));
  }
  return settings;
}

}  // namespace mapperd
