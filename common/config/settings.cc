#include "common/config/settings.h"

#include <sys/un.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <functional>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/formats/lines.h"
#include "core/util/printable.h"
#include "core/util/spelling.h"
#include "fmt/format.h"

namespace mapperd {
namespace {

using std::chrono::milliseconds;

// How the value of one key is read.
struct Reader {
  std::string wanted;  // Completes "must be ...".
  std::function<bool(const toml::node&, Settings&)> read;
  bool secret = false;
};

template <typename T>
Reader Text(T Settings::* member, std::string wanted,
            const std::function<bool(const std::string&)>& allowed) {
  return {std::move(wanted), [=](const toml::node& node, Settings& settings) {
            const auto text = node.value_exact<std::string>();
            if (!text || Printable(*text) != *text || !allowed(*text)) return false;
            settings.*member = *text;
            return true;
          }};
}

template <typename T>
Reader AnyText(T Settings::* member, const char* wanted) {
  return Text(member, wanted, [](const std::string&) { return true; });
}

Reader PlainName(std::string Settings::* member) {
  return Text(member, "up to 64 letters, digits, '-', '_' and '.', from a letter or digit",
              [](const std::string& name) { return IsPlainName(name, 64); });
}

constexpr std::size_t kMaxRunDirBytes =
    sizeof(sockaddr_un::sun_path) - 1 -
    std::max({sizeof kApiSocket, sizeof kAdminSocket, sizeof kPluginSocket});

Reader Folder(std::filesystem::path Settings::* member, std::size_t most, std::string_view why) {
  return Text(member, fmt::format("a folder's path of at most {} bytes{}", most, why),
              [=](const std::string& path) { return !path.empty() && path.size() <= most; });
}

template <typename T>
Reader Choice(T Settings::* member, const std::vector<std::string>& names,
              const std::vector<T>& values) {
  return {fmt::format("one of \"{}\"", fmt::join(names, "\", \"")),
          [=](const toml::node& node, Settings& settings) {
            const auto name = std::ranges::find(names, node.value_exact<std::string>());
            if (name != names.end()) settings.*member = values[name - names.begin()];
            return name != names.end();
          }};
}

Reader Flag(bool Settings::* member) {
  return {"true or false, without quotes", [=](const toml::node& node, Settings& settings) {
            const auto flag = node.value_exact<bool>();
            if (flag) settings.*member = *flag;
            return flag.has_value();
          }};
}

Reader Number(int Settings::* member, int least, int most) {
  return {fmt::format("a whole number from {} to {}", least, most),
          [=](const toml::node& node, Settings& settings) {
            const auto number = node.value_exact<std::int64_t>();
            if (!number || *number < least || *number > most) return false;
            settings.*member = *number;
            return true;
          }};
}

Reader Duration(milliseconds Settings::* member, const char* least, const char* most) {
  return {fmt::format("a time from {} to {}, with a unit (ms, s, m, h or d)", least, most),
          [=](const toml::node& node, Settings& settings) {
            const auto time = ParseDuration(node.value_exact<std::string>().value_or(""));
            if (!time || time < ParseDuration(least) || time > ParseDuration(most)) return false;
            settings.*member = *time;
            return true;
          }};
}

Reader SecretKey(MKey Settings::* member) {
  return {"a hexadecimal number of up to 64 bits",
          [=](const toml::node& node, Settings& settings) {
            std::uint64_t& secret = (settings.*member).secret;
            if (const auto number = node.value_exact<std::int64_t>()) {
              secret = *number;
              return *number >= 0;
            }
            return absl::SimpleHexAtoi(node.value_exact<std::string>().value_or(""), &secret);
          },
          true};
}

Reader Address(std::string Settings::* member, int default_port) {
  return {"an address, as HOST or HOST:PORT", [=](const toml::node& node, Settings& settings) {
            const auto text = node.value_exact<std::string>();
            const auto address = text && !text->empty() ? ParseAddress(*text, default_port) : text;
            settings.*member = address.value_or("");
            return address.has_value();
          }};
}

// One item alone counts as a list of one.
template <typename T>
Reader List(std::vector<T> Settings::* member, std::string_view what,
            const std::function<std::optional<T>(const std::string&)>& parse) {
  constexpr std::size_t kMost = 64;
  return {fmt::format("a list of up to {} different {}, each in quotes", kMost, what),
          [=](const toml::node& node, Settings& settings) {
            std::vector<T>& items = settings.*member;
            const auto add = [&](const toml::node& one) {
              const std::optional<T> item = parse(one.value_exact<std::string>().value_or(""));
              if (!item || std::ranges::count(items, *item) > 0) return false;
              items.push_back(*item);
              return items.size() <= kMost;
            };
            const toml::array* list = node.as_array();
            return list ? std::all_of(list->begin(), list->end(), add) : add(node);
          }};
}

Reader Addresses(std::vector<std::string> Settings::* member, int default_port) {
  return List<std::string>(member, "addresses, as HOST or HOST:PORT", [=](const std::string& text) {
    const auto address = ParseAddress(text, default_port);
    return address && !address->ends_with(":0") ? address : std::nullopt;
  });
}

Reader Guids(std::vector<Guid> Settings::* member) {
  return List<Guid>(member, "GUIDs", [](std::string text) -> std::optional<Guid> {
    std::erase(text, ':');  // As ibv_devinfo writes them.
    std::uint64_t number = 0;
    if (!absl::SimpleHexAtoi(text, &number) || number == 0) return std::nullopt;
    return Guid{number};
  });
}

Reader InterfaceNames(std::vector<std::string> Settings::* member) {
  return List<std::string>(member, "interface names", [](const std::string& text) {
    constexpr std::size_t kLongest = 15;  // The kernel's limit.
    const std::string name(absl::StripAsciiWhitespace(text));
    const bool fits = !name.empty() && name.size() <= kLongest &&
                      name.find_first_of(" \t/:,") == std::string::npos;
    return fits ? std::optional(name) : std::nullopt;
  });
}

struct Key {
  std::string name;
  std::string_view example;
  Reader reader;
};

std::vector<Key> Keys() {
  using S = Settings;
  const std::vector<std::string> levels = {"trace", "debug", "info", "warn", "warning", "error"};
  return {
      {"cluster", R"("alpha")", PlainName(&S::cluster)},
      {"mode", R"("route")",
       Choice(&S::mode, {"observe", "route"}, {Mode::kObserve, Mode::kRoute})},
      {"take_over_adaptive", "true", Flag(&S::take_over_adaptive)},
      {"state_dir", R"("/var/lib/mapperd")", Folder(&S::state_dir, 4000, "")},
      {"run_dir", R"("/run/mapperd")", Folder(&S::run_dir, kMaxRunDirBytes, ", to hold sockets")},
      {"host_name", R"("login01")", PlainName(&S::host_name)},
      {"hold_down", R"("10s")", Duration(&S::hold_down, "0s", "1d")},
      {"forget_after", R"("30d")", Duration(&S::forget_after, "0s", "3650d")},
      {"node_name_map", R"("/etc/opensm/ib-node-name-map")", AnyText(&S::node_name_map, "a path")},
      {"admin_group", R"("fabric")", AnyText(&S::admin_group, "a group's name")},
      {"history_epochs", "1000", Number(&S::history_epochs, 1, 1'000'000)},
      {"log_level", R"("debug")", Choice(&S::log_level, levels, levels)},
      {"adapter", R"("mlx5_0")", AnyText(&S::adapter, "a name that ibstat shows")},
      {"port", "1", Number(&S::port, 0, kMaxPorts)},
      {"m_key", R"("0x0123456789abcdef")", SecretKey(&S::m_key)},
      {"probe_window", "16", Number(&S::probe_window, 1, kMaxProbeWindow)},
      {"probe_timeout", R"("200ms")", Duration(&S::probe_timeout, "1ms", "1m")},
      {"probe_retries", "3", Number(&S::probe_retries, 0, 100)},
      {"probe_rate", "2000", Number(&S::probe_rate, 1, 1'000'000)},
      {"sweep_hold", R"("1s")", Duration(&S::sweep_hold, "0s", "1m")},
      {"credential", R"("/etc/mapperd/credential.pem")", AnyText(&S::credential, "a path")},
      {"candidates", R"(["head1", "head2"])", Addresses(&S::candidates, kDefaultPort)},
      {"etcd", R"(["head1", "head2", "head3"])", Addresses(&S::etcd, kDefaultEtcdPort)},
      {"listen", R"("10.0.0.7:7473")", Address(&S::listen, kDefaultPort)},
      {"metrics", R"("127.0.0.1:9473")", Address(&S::metrics, kDefaultMetricsPort)},
      {"lease", R"("3s")", Duration(&S::lease, "2s", "1m")},
      {"port_guids", R"(["0x0002c90300080e85"])", Guids(&S::port_guids)},
      {"fabric_interfaces", R"(["bond1"])", InterfaceNames(&S::fabric_interfaces)},
  };
}

constexpr char kHowToListPeers[] =
    R"(list a peer as peers.beta.candidates = ["head1"] and peers.beta.authority = "PATH")";

std::string_view Unquoted(std::string_view name) {
  const bool is_quoted =
      name.size() > 2 && (name[0] == '"' || name[0] == '\'') && name.back() == name[0];
  return is_quoted ? name.substr(1, name.size() - 2) : name;
}

// A peer's key is read like that of this cluster which has the same form.
template <typename T>
Reader OfPeer(std::size_t peer, T PeerCluster::* member, T Settings::* like, const Reader& reader) {
  return {reader.wanted, [=](const toml::node& node, Settings& settings) {
            Settings read;
            if (!reader.read(node, read) || (read.*like).empty()) return false;
            settings.peers[peer].*member = read.*like;
            return true;
          }};
}

// The key "peers.NAME.FIELD". A peer that is new is added to `peers`.
absl::StatusOr<Key> PeerKey(std::string_view key, std::vector<PeerCluster>& peers) {
  constexpr std::size_t kMostPeers = 16;
  const std::size_t first = key.find('.'), last = key.rfind('.');
  const std::string_view field = key.substr(last + 1);
  if (!key.starts_with("peers.") || first == last ||
      (field != "candidates" && field != "authority")) {
    return absl::InvalidArgumentError(
        fmt::format("unknown setting '{}'; {}", Printable(key), kHowToListPeers));
  }
  const std::string name(Unquoted(key.substr(first + 1, last - first - 1)));
  if (!IsPlainName(name, 64)) {
    return absl::InvalidArgumentError(fmt::format("'{}' cannot name a cluster", Printable(name)));
  }
  const auto is_it = [&](const PeerCluster& one) { return absl::EqualsIgnoreCase(one.name, name); };
  const std::size_t peer = std::ranges::find_if(peers, is_it) - peers.begin();
  if (peer == kMostPeers) {
    return absl::InvalidArgumentError(fmt::format("there may be {} peers at most", kMostPeers));
  }
  if (peer == peers.size()) peers.push_back({name});
  using S = Settings;
  const std::string whole = fmt::format("peers.{}.{}", peers[peer].name, field);
  if (field == "authority") {
    return Key{
        whole, R"("/etc/mapperd/peers/beta.pem")",
        OfPeer(peer, &PeerCluster::authority, &S::credential, AnyText(&S::credential, "a path"))};
  }
  return Key{whole, R"(["head1", "head2"])",
             OfPeer(peer, &PeerCluster::candidates, &S::candidates,
                    Addresses(&S::candidates, kDefaultPort))};
}

// Builds the settings line by line: this way the first fault in the file is the one reported, under
// the key that it belongs to.
class Parser {
 public:
  // Joins the lines of a list. No item of one holds a '#' or a '='.
  absl::Status Read(Line line) {
    const std::string_view code = line.text.substr(0, line.text.find('#'));
    const std::size_t equals = code.find('=');
    if (open_list_ && equals != code.npos) return Finish();
    if (!open_list_) {
      if (equals == code.npos || !Fields(code.substr(equals + 1)).Take("[")) return ReadKey(line);
      open_list_ = line;
      joined_.clear();
    }
    joined_ += fmt::format("{}{}", joined_.empty() ? "" : " ", code);
    const bool is_closed = std::ranges::count(joined_, ']') >= std::ranges::count(joined_, '[');
    return is_closed || joined_.size() > kMaxListBytes ? Finish() : absl::OkStatus();
  }

  absl::Status Finish() {
    if (!open_list_) return absl::OkStatus();
    Line whole = *std::exchange(open_list_, std::nullopt);
    whole.text = joined_;
    return ReadKey(whole);
  }

  const Settings& settings() const { return settings_; }

 private:
  static constexpr std::size_t kMaxListBytes = 1 << 14;

  absl::Status ReadKey(const Line& line) {
    if (line.text.starts_with('#')) return absl::OkStatus();
    if (line.text.starts_with('[')) {
      return line.Error(fmt::format(
          "the settings have no sections; {}",
          line.text.find("peer") == line.text.npos ? "remove this line" : kHowToListPeers));
    }
    Fields fields(line.text);
    std::string_view name = Fields(line.text.substr(0, line.text.find_first_of("=:"))).Word();
    fields.Take(name);
    const std::string_view value = fields.Take("=") ? fields.rest() : "";
    name = Unquoted(name);
    const absl::StatusOr<Key> key = Find(name);
    if (!key.ok()) return line.Error(std::string(key.status().message()));
    if (const auto [first, fresh] = lines_.emplace(key->name, line.number); !fresh) {
      return line.Error(
          fmt::format("{} is already set on line {}; keep one of the two", name, first->second));
    }
    std::string cause;
    try {
      const toml::table table =
          toml::parse("value = " + (key->reader.secret ? QuoteHex(value) : std::string(value)));
      if (key->reader.read(table.at("value"), settings_)) return absl::OkStatus();
    } catch (const toml::parse_error&) {
      cause = "this is not valid TOML: ";
    }
    // The line is quoted only if it cannot hold the key.
    const bool hidden = key->reader.secret || line.text.find("m_key") != std::string_view::npos;
    return line.Error(fmt::format("{}{}{} must be {}; write it like {} = {}",
                                  hidden ? "" : Printable(line.text) + ": ", cause, name,
                                  key->reader.wanted, name, key->example));
  }

  absl::StatusOr<Key> Find(std::string_view name) {
    if (name == "peers" || name.starts_with("peers.") || name.starts_with("peer.")) {
      return PeerKey(name, settings_.peers);
    }
    const auto key = std::ranges::find(keys_, name, &Key::name);
    if (key == keys_.end()) return absl::InvalidArgumentError(Unknown(name));
    return *key;
  }

  // TOML's integers are signed, so half of all keys would not fit one.
  static std::string QuoteHex(std::string_view value) {
    if (!value.starts_with("0x")) return std::string(value);
    std::string digits(value.substr(0, value.find_first_of(" \t#")));
    const std::string_view after = value.substr(digits.size());
    std::erase(digits, '_');
    return fmt::format("\"{}\"{}", digits, after);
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

  std::vector<Key> keys_ = Keys();
  std::map<std::string, int> lines_;
  std::optional<Line> open_list_;  // Its first line.
  std::string joined_;
  Settings settings_;
};

// What no single key shows.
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
  Parser parser;
  absl::Status status =
      ReadLines(name, text, kMaxSettingsBytes, [&](const Line& line) { return parser.Read(line); });
  if (status.ok()) status = parser.Finish();
  if (!status.ok()) return status;
  if (const auto conflict = Conflict(parser.settings())) {
    return absl::InvalidArgumentError(fmt::format("{}: {}", name, *conflict));
  }
  if (parser.settings().run_dir.native().size() > kMaxRunDirBytes) {
    return absl::InvalidArgumentError(
        fmt::format("MAPPERD_RUN_DIR is too long to hold sockets; choose a path of at most {} "
                    "bytes, or set run_dir in {}",
                    kMaxRunDirBytes, name));
  }
  return parser.settings();
}

}  // namespace mapperd
