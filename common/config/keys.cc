#include "common/config/keys.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/util/printable.h"
#include "fmt/format.h"

namespace mapperd::config {
namespace {

// Reads a value of the TOML type `Value`, and stores it if `allowed(value)` is true.
template <typename Value, typename T, typename Allowed>
Reader Checked(T Settings::* member, std::string wanted, Allowed allowed) {
  return {std::move(wanted), [=](const toml::node& node, Settings& settings) {
            const std::optional<Value> value = node.value_exact<Value>();
            if (!value || !allowed(*value)) return false;
            settings.*member = *value;
            return true;
          }};
}

bool IsPrintable(const std::string& text) { return Printable(text) == text; }

template <typename T>
Reader AnyText(T Settings::* member, const char* wanted) {
  return Checked<std::string>(member, wanted, IsPrintable);
}

Reader PlainName(std::string Settings::* member) {
  return Checked<std::string>(member,
                              "up to 64 letters, digits, '-', '_' and '.', from a letter or digit",
                              [](const std::string& name) { return IsPlainName(name, 64); });
}

Reader Folder(std::filesystem::path Settings::* member, std::size_t max, std::string_view why) {
  const auto fits = [=](const std::string& path) {
    return IsPrintable(path) && !path.empty() && path.size() <= max;
  };
  return Checked<std::string>(member,
                              fmt::format("a folder's path of at most {} bytes{}", max, why), fits);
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
  return Checked<bool>(member, "true or false, without quotes", [](bool) { return true; });
}

Reader Number(int Settings::* member, int min, int max) {
  return Checked<std::int64_t>(member, fmt::format("a whole number from {} to {}", min, max),
                               [=](std::int64_t number) { return number >= min && number <= max; });
}

Reader Duration(std::chrono::milliseconds Settings::* member, const char* min, const char* max) {
  return {fmt::format("a time from {} to {}, with a unit (ms, s, m, h or d)", min, max),
          [=](const toml::node& node, Settings& settings) {
            const auto time = ParseDuration(node.value_exact<std::string>().value_or(""));
            if (!time || time < ParseDuration(min) || time > ParseDuration(max)) return false;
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
  constexpr std::size_t kMaxItems = 64;
  return {fmt::format("a list of up to {} different {}, each in quotes", kMaxItems, what),
          [=](const toml::node& node, Settings& settings) {
            std::vector<T>& items = settings.*member;
            const auto add = [&](const toml::node& one) {
              const std::optional<T> item = parse(one.value_exact<std::string>().value_or(""));
              if (!item || std::ranges::count(items, *item) > 0) return false;
              items.push_back(*item);
              return items.size() <= kMaxItems;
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

// Reads a peer's key with the reader of this cluster's key `like`, which has the same form.
template <typename T>
Reader OfPeer(std::size_t peer, T PeerCluster::* member, T Settings::* like, const Reader& reader) {
  return {reader.wanted, [=](const toml::node& node, Settings& settings) {
            Settings read;
            if (!reader.read(node, read) || (read.*like).empty()) return false;
            settings.peers[peer].*member = read.*like;
            return true;
          }};
}

}  // namespace

std::vector<Key> Keys() {
  using S = Settings;
  const std::vector<std::string> levels = {"trace", "debug", "info", "warn", "warning", "error"};
  return {
      {"cluster", R"("alpha")", PlainName(&S::cluster)},
      {"mode", R"("route")",
       Choice(&S::mode, {"observe", "route"}, {Mode::kObserve, Mode::kRoute})},
      {"take_over_adaptive", "true", Flag(&S::take_over_adaptive)},
      {"take_over_unsupported", "true", Flag(&S::take_over_unsupported)},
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
      {"m_key_files", R"("/var/cache/opensm")", AnyText(&S::m_key_files, "a folder's path")},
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

absl::StatusOr<Key> PeerKey(std::string_view key, std::vector<PeerCluster>& peers) {
  constexpr std::size_t kMaxPeers = 16;
  const std::size_t first = key.find('.'), last = key.rfind('.');
  const std::string_view field = key.substr(last + 1);
  if (!key.starts_with("peers.") || first == last ||
      (field != "candidates" && field != "authority")) {
    return absl::InvalidArgumentError(
        fmt::format("unknown setting '{}'; {}", Printable(key), kHowToListPeers));
  }
  const std::string name(key.substr(first + 1, last - first - 1));
  if (!IsPlainName(name, 64)) {
    return absl::InvalidArgumentError(fmt::format("'{}' cannot name a cluster", Printable(name)));
  }
  const auto is_it = [&](const PeerCluster& one) { return absl::EqualsIgnoreCase(one.name, name); };
  const std::size_t peer = std::ranges::find_if(peers, is_it) - peers.begin();
  if (peer == kMaxPeers) {
    return absl::InvalidArgumentError(fmt::format("there may be {} peers at most", kMaxPeers));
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

}  // namespace mapperd::config
