// The daemon's settings. docs/settings.md describes each key.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/address.h"
#include "common/base/run_dir.h"
#include "core/fabric/map.h"

namespace mapperd {

// The subnet's M_Key. Neither fmt nor an ostream can print this type, so the key cannot leak into a
// message.
struct MKey {
  std::uint64_t secret = 0;

  friend bool operator==(const MKey&, const MKey&) = default;
};

std::string ThisHostName();  // Up to the first dot.

// Another cluster. It and this cluster may read each other's hosts and look up each other's port
// names.
struct PeerCluster {
  std::string name;                     // Unique among all clusters, ignoring letter case.
  std::vector<std::string> candidates;  // Each "HOST:PORT".
  std::filesystem::path authority;

  friend bool operator==(const PeerCluster&, const PeerCluster&) = default;
};

struct Settings {
  std::string cluster = "default";
  Mode mode = Mode::kObserve;
  bool take_over_adaptive = false;
  bool take_over_unsupported = false;
  std::filesystem::path state_dir = "/var/lib/mapperd";
  std::filesystem::path run_dir = RunDir();
  std::string host_name = ThisHostName();
  std::chrono::milliseconds hold_down = std::chrono::seconds(10);
  std::chrono::milliseconds forget_after = std::chrono::days(30);
  std::filesystem::path node_name_map;  // Empty for none.
  std::string admin_group;              // Empty for none.
  int history_epochs = 1000;
  std::string log_level = "info";  // A name that spdlog::level::from_str knows.
  std::string adapter;             // Empty for any.
  int port = 0;                    // Zero for any.
  MKey m_key;
  std::filesystem::path m_key_files;  // Empty for OpenSM's usual folder, unless `m_key` is set.
  int probe_window = 16;
  std::chrono::milliseconds probe_timeout{200};
  int probe_retries = 3;
  int probe_rate = 2000;  // Probes a second, for background checks.
  std::chrono::milliseconds sweep_hold = std::chrono::seconds(1);
  bool local_sweeps = true;
  std::filesystem::path credential;     // Empty for a daemon that is alone, and opens no TCP port.
  std::vector<std::string> candidates;  // Each is "HOST:PORT", as in the next three fields.
  std::vector<std::string> etcd;        // Empty where one candidate keeps the maps in SQLite.
  std::string listen;                   // Empty for every address, at the first candidate's port.
  std::string metrics;                  // Empty for none.
  std::chrono::milliseconds lease = std::chrono::seconds(3);
  std::vector<Guid> port_guids;
  std::vector<std::string> fabric_interfaces;
  std::vector<PeerCluster> peers;

  friend bool operator==(const Settings&, const Settings&) = default;
};

inline constexpr int kMaxProbeWindow = 128;  // As many as the kernel's send queue holds.
inline constexpr std::size_t kMaxSettingsBytes = 1 << 20;

// Reads the bytes of a TOML file; empty text gives the defaults. The error is about the first fault
// in the file: "NAME:LINE: the cause; what to write instead".
absl::StatusOr<Settings> ParseSettings(std::string_view name, std::string_view text);

// "200ms", "1.5s", "5m", "2h" or "30d", up to ten years, to the nearest millisecond.
std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text);

}  // namespace mapperd
