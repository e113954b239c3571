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
Reader Checked(T& setting, std::string wanted, Allowed allowed) {
  return {std::move(wanted), [=, &setting](const toml::node& node) {
            const std::optional<Value> value = node.value_exact<Value>();
            if (!value || !allowed(*value)) return false;
            setting = *value;
            return true;
          }};
}

bool IsPrintable(const std::string& text) { return Printable(text) == text; }

Reader AnyText(auto& setting, const char* wanted) {
  return Checked<std::string>(setting, wanted, IsPrintable);
}

Reader PlainName(std::string& setting) {
  return Checked<std::string>(setting,
                              "up to 64 letters, digits, '-', '_' and '.', from a letter or digit",
                              [](const std::string& name) { return IsPlainName(name, 64); });
}

Reader Folder(std::filesystem::path& setting, std::size_t max, std::string_view why) {
  const auto fits = [=](const std::string& path) {
    return IsPrintable(path) && !path.empty() && path.size() <= max;
  };
  return Checked<std::string>(setting,
                              fmt::format("a folder's path of at most {} bytes{}", max, why), fits);
}

template <typename T>
Reader Choice(T& setting, const std::vector<std::string>& names, const std::vector<T>& values) {
  return {fmt::format("one of \"{}\"", fmt::join(names, "\", \"")),
          [=, &setting](const toml::node& node) {
            const auto name = std::ranges::find(names, node.value_exact<std::string>());
            if (name != names.end()) setting = values[name - names.begin()];
            return name != names.end();
          }};
}

Reader Flag(bool& setting) {
  return Checked<bool>(setting, "true or false, without quotes", [](bool) { return true; });
}

Reader Number(int& setting, int min, int max) {
  return Checked<std::int64_t>(setting, fmt::format("a whole number from {} to {}", min, max),
                               [=](std::int64_t number) { return number >= min && number <= max; });
}

Reader Duration(std::chrono::milliseconds& setting, const char* min, const char* max) {
  return {fmt::format("a time from {} to {}, with a unit (ms, s, m, h or d)", min, max),
          [=, &setting](const toml::node& node) {
            const auto time = ParseDuration(node.value_exact<std::string>().value_or(""));
            if (!time || time < ParseDuration(min) || time > ParseDuration(max)) return false;
            setting = *time;
            return true;
          }};
}

Reader SecretKey(MKey& setting) {
  return {"a hexadecimal number of up to 64 bits",
          [&secret = setting.secret](const toml::node& node) {
            if (const auto number = node.value_exact<std::int64_t>()) {
              secret = *number;
              return *number >= 0;
            }
            return absl::SimpleHexAtoi(node.value_exact<std::string>().value_or(""), &secret);
          },
          true};
}

Reader Address(std::string& setting, int default_port) {
  return {"an address, as HOST or HOST:PORT", [=, &setting](const toml::node& node) {
            const auto text = node.value_exact<std::string>();
            const auto address = text && !text->empty() ? ParseAddress(*text, default_port) : text;
            setting = address.value_or("");
            return address.has_value();
          }};
}

// One item alone counts as a list of one.
template <typename T>
Reader List(std::vector<T>& setting, std::string_view what,
            const std::function<std::optional<T>(const std::string&)>& parse) {
  constexpr std::size_t kMaxItems = 64;
  return {fmt::format("a list of up to {} different {}, each in quotes", kMaxItems, what),
          [=, &setting](const toml::node& node) {
            const auto add = [&](const toml::node& one) {
              const std::optional<T> item = parse(one.value_exact<std::string>().value_or(""));
              if (!item || std::ranges::count(setting, *item) > 0) return false;
              setting.push_back(*item);
              return setting.size() <= kMaxItems;
            };
            const toml::array* list = node.as_array();
            return list ? std::all_of(list->begin(), list->end(), add) : add(node);
          }};
}

Reader Addresses(std::vector<std::string>& setting, int default_port) {
  return List<std::string>(setting, "addresses, as HOST or HOST:PORT",
                           [=](const std::string& text) {
                             const auto address = ParseAddress(text, default_port);
                             return address && !address->ends_with(":0") ? address : std::nullopt;
                           });
}

Reader Guids(std::vector<Guid>& setting) {
  return List<Guid>(setting, "GUIDs", [](std::string text) -> std::optional<Guid> {
    std::erase(text, ':');  // As ibv_devinfo writes them.
    std::uint64_t number = 0;
    if (!absl::SimpleHexAtoi(text, &number) || number == 0) return std::nullopt;
    return Guid{number};
  });
}

Reader InterfaceNames(std::vector<std::string>& setting) {
  return List<std::string>(setting, "interface names", [](const std::string& text) {
    constexpr std::size_t kLongest = 15;  // The kernel's limit.
    const std::string name(absl::StripAsciiWhitespace(text));
    const bool fits = !name.empty() && name.size() <= kLongest &&
                      name.find_first_of(" \t/:,") == std::string::npos;
    return fits ? std::optional(name) : std::nullopt;
  });
}

// Like `reader`, which reads `setting`, but refuses an empty value.
Reader NotEmpty(const auto& setting, const Reader& reader) {
  return {reader.wanted, [&setting, reader](const toml::node& node) {
            return reader.read(node) && !setting.empty();
          }};
}

}  // namespace

std::vector<Key> Keys(Settings& into) {
  const std::vector<std::string> levels = {"trace", "debug", "info", "warn", "warning", "error"};
  return {
      {"cluster", R"("alpha")", PlainName(into.cluster)},
      {"mode", R"("route")",
       Choice(into.mode, {"observe", "route"}, {Mode::kObserve, Mode::kRoute})},
      {"take_over_adaptive", "true", Flag(into.take_over_adaptive)},
      {"take_over_unsupported", "true", Flag(into.take_over_unsupported)},
      {"state_dir", R"("/var/lib/mapperd")", Folder(into.state_dir, 4000, "")},
      {"run_dir", R"("/run/mapperd")", Folder(into.run_dir, kMaxRunDirBytes, ", to hold sockets")},
      {"host_name", R"("login01")", PlainName(into.host_name)},
      {"hold_down", R"("10s")", Duration(into.hold_down, "0s", "1d")},
      {"forget_after", R"("30d")", Duration(into.forget_after, "0s", "3650d")},
      {"node_name_map", R"("/etc/opensm/ib-node-name-map")", AnyText(into.node_name_map, "a path")},
      {"admin_group", R"("fabric")", AnyText(into.admin_group, "a group's name")},
      {"history_epochs", "1000", Number(into.history_epochs, 1, 1'000'000)},
      {"log_level", R"("debug")", Choice(into.log_level, levels, levels)},
      {"adapter", R"("mlx5_0")", AnyText(into.adapter, "a name that ibstat shows")},
      {"port", "1", Number(into.port, 0, kMaxPorts)},
      {"m_key", R"("0x0123456789abcdef")", SecretKey(into.m_key)},
      {"m_key_files", R"("/var/cache/opensm")", AnyText(into.m_key_files, "a folder's path")},
      {"probe_window", "16", Number(into.probe_window, 1, kMaxProbeWindow)},
      {"probe_timeout", R"("200ms")", Duration(into.probe_timeout, "1ms", "1m")},
      {"probe_retries", "3", Number(into.probe_retries, 0, 100)},
      {"probe_rate", "2000", Number(into.probe_rate, 1, 1'000'000)},
      {"sweep_hold", R"("1s")", Duration(into.sweep_hold, "0s", "1m")},
      {"local_sweeps", "false", Flag(into.local_sweeps)},
      {"credential", R"("/etc/mapperd/credential.pem")", AnyText(into.credential, "a path")},
      {"candidates", R"(["head1", "head2"])", Addresses(into.candidates, kDefaultPort)},
      {"etcd", R"(["head1", "head2", "head3"])", Addresses(into.etcd, kDefaultEtcdPort)},
      {"listen", R"("10.0.0.7:7473")", Address(into.listen, kDefaultPort)},
      {"metrics", R"("127.0.0.1:9473")", Address(into.metrics, kDefaultMetricsPort)},
      {"lease", R"("3s")", Duration(into.lease, "2s", "1m")},
      {"port_guids", R"(["0x0002c90300080e85"])", Guids(into.port_guids)},
      {"fabric_interfaces", R"(["bond1"])", InterfaceNames(into.fabric_interfaces)},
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
  const std::size_t index = std::ranges::find_if(peers, is_it) - peers.begin();
  if (index == kMaxPeers) {
    return absl::InvalidArgumentError(fmt::format("there may be {} peers at most", kMaxPeers));
  }
  PeerCluster& peer = index == peers.size() ? peers.emplace_back(PeerCluster{name}) : peers[index];
  const std::string whole = fmt::format("peers.{}.{}", peer.name, field);
  if (field == "authority") {
    return Key{whole, R"("/etc/mapperd/peers/beta.pem")",
               NotEmpty(peer.authority, AnyText(peer.authority, "a path"))};
  }
  return Key{whole, R"(["head1", "head2"])",
             NotEmpty(peer.candidates, Addresses(peer.candidates, kDefaultPort))};
}

}  // namespace mapperd::config
