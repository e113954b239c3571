#include "libmapclient/integrations/scheduler/scheduled_job.h"

#include <memory>
#include <set>
#include <span>

#include <string>
#include <vector>

#include "common/base/job_variables.h"
#include "libmapclient/src/usable.h"
#include "mapclient.hpp"
#include "mapclient_settings.h"

namespace mapclient {
namespace {

// Records the variables that this file adds to those of mapc_settings_open, as "1 NAME=VALUE ...",
// where 1 is the version.
constexpr char kRecord[] = "MAPPERD_JOB_SET";
constexpr char kHydraEnvironment[] = "HYDRA_ENV";
constexpr char kIncludedInterfaces[] = "OMPI_MCA_btl_tcp_if_include";

// A host's usable verbs devices and IP interfaces on the fabric.
struct Devices {
  friend bool operator==(const Devices&, const Devices&) = default;

  std::set<std::string> verbs;
  std::set<std::string> interfaces;

  std::pair<bool, bool> Kinds() const { return {!verbs.empty(), !interfaces.empty()}; }
};

void AddDevices(const Snapshot& map, std::uint32_t host, Devices& devices) {
  const auto owner = map.Host(host);
  if (!owner) return;
  std::set<std::uint32_t> usable;
  for (std::uint32_t i = 0; const auto port = map.Port(host, i); ++i) {
    if (!IsUsablePort(port->state, port->drained, owner->state)) continue;
    usable.insert(i);
    if (port->has_verbs) devices.verbs.insert(port->device + (':' + std::to_string(port->number)));
  }
  for (std::uint32_t i = 0; const auto address = map.Address(host, i); ++i) {
    const bool works =
        address->port == MAPC_NONE ? !usable.empty() : usable.contains(address->port);
    if (address->network == MAPC_NETWORK_FABRIC && works) {
      devices.interfaces.insert(address->interface);
    }
  }
}

// The maps of all this host's subnets that can be read.
std::vector<Snapshot> OpenMaps(const char* run_dir) {
  const auto folders = Subnets(run_dir);
  if (!folders) return {};
  std::vector<Snapshot> maps;
  for (const std::string& folder : *folders) {
    if (const auto map = Snapshot::Open(folder.c_str())) maps.push_back(*map);
  }
  return maps;
}

// A null `name` means this host.
Devices DevicesOf(const std::vector<Snapshot>& maps, const char* name) {
  Devices devices;
  for (const Snapshot& map : maps) {
    if (const auto host = name ? map.FindName(name) : map.Self()) AddDevices(map, *host, devices);
  }
  return devices;
}

// An environment that distinguishes the variables that this file added from the user's.
class Environment {
 public:
  explicit Environment(Variables variables) : all_(std::move(variables)) {
    for (const auto& [name, value] : ParseVariables(Split(ValueOf(all_, kRecord), " "))) {
      if (ValueOf(all_, name) == value) ours_.emplace(name, value);
    }
    all_.erase(kRecord);
  }

  std::string Value(const char* name) const { return ValueOf(all_, name); }

  void AddUnlessSet(const std::string& name, const std::string& value) {
    if (all_.emplace(name, value).second) ours_.emplace(name, value);
  }

  void RemoveOurs(const std::set<std::string>& except) {
    std::erase_if(ours_, [&](const auto& entry) {
      return !except.contains(entry.first) && all_.erase(entry.first) > 0;
    });
  }

  void Change(const char* name, const char* value) {
    all_.erase(name);
    if (value) all_.emplace(name, value);
  }

  Variables WithRecord() const {
    Variables all = all_;
    for (const auto& [name, value] : ours_) {
      all.emplace(kRecord, "1").first->second.append(" ").append(name).append("=").append(value);
    }
    return all;
  }

 private:
  Variables all_;
  Variables ours_;
};

// Compares the job's hosts with this host. Returns the reason if the job must be left unchanged,
// and otherwise "".
std::string AdaptToHosts(const std::vector<Snapshot>& maps, const Devices& own,
                         std::span<const char* const> hosts, Environment& environment) {
  if (own == Devices()) return "";
  bool names_differ = false;
  for (const char* host : hosts) {
    const Devices devices = DevicesOf(maps, host);
    names_differ |= devices != own;
    if (devices.Kinds() == own.Kinds()) continue;
    // If only some hosts were restricted to the fabric, a job that could have run would fail or
    // hang.
    environment.AddUnlessSet(MAPC_KEEP_VARIABLE, "all");
    return std::string("nothing is set, since ") + host + " is not on the fabric as this host is";
  }
  // MPICH's mpirun would overwrite every host's variables with its own host's. It need not forward
  // any, since srun and qrsh forward the environment.
  if (names_differ) environment.AddUnlessSet(kHydraEnvironment, "none");
  return "";
}

// Open MPI disables TCP if it is told both to include and to exclude interfaces, and the job may
// still set either option. So the fabric's interfaces are not required. Instead they are given such
// a high bandwidth and low latency that Open MPI sends everything over them.
void PreferForOpenMpi(const Devices& own, Environment& environment) {
  if (!environment.Value(kIncludedInterfaces).empty()) return;
  for (const std::string& kept : Split(environment.Value(MAPC_KEEP_VARIABLE), ", ")) {
    if (kept == "all" || kept == kIncludedInterfaces) return;
  }
  for (const std::string& interface : own.interfaces) {
    environment.AddUnlessSet("OMPI_MCA_btl_tcp_bandwidth_" + interface, "100000000");
    environment.AddUnlessSet("OMPI_MCA_btl_tcp_latency_" + interface, "1");
  }
}

// Applies the changes from mapc_settings_open, except for kIncludedInterfaces: see
// PreferForOpenMpi(). Returns mapc_settings_text.
std::string ApplySettings(const char* run_dir, Environment& environment) {
  Words entries = EntriesOf(environment.WithRecord());
  mapc_settings* opened = nullptr;
  const mapc_status status = mapc_settings_open(run_dir, ToArgv(entries).data(), &opened);
  if (status != MAPC_OK) throw Error(status);
  const std::unique_ptr<mapc_settings, decltype(&mapc_settings_close)> settings(
      opened, mapc_settings_close);
  for (std::uint32_t i = 0; const char* name = mapc_settings_name(opened, i); ++i) {
    const bool is_include_list = std::string_view(name) == kIncludedInterfaces;
    environment.Change(name, is_include_list ? nullptr : mapc_settings_value(opened, i));
  }
  return mapc_settings_text(opened);
}

}  // namespace
}  // namespace mapclient

mapc_status PutOnFabric(const ScheduledTask* task) try {
  using namespace mapclient;
  const Variables before = ParseVariables(FromArgv(task->environment));
  Environment environment(before);
  environment.RemoveOurs(task->host_count > 0
                             ? std::set<std::string>()
                             : std::set<std::string>{MAPC_KEEP_VARIABLE, kHydraEnvironment});

  const std::vector<Snapshot> maps = OpenMaps(task->run_dir);
  const Devices own = DevicesOf(maps, nullptr);
  const std::string why_unchanged =
      AdaptToHosts(maps, own, {task->hosts, task->host_count}, environment);
  const std::string choice = ApplySettings(task->run_dir, environment);
  PreferForOpenMpi(own, environment);

  const Variables after = environment.WithRecord();
  for (const auto& [name, value] : before) {
    if (!after.contains(name)) task->change(task->context, name.c_str(), nullptr);
  }
  for (const auto& [name, value] : after) {
    if (!before.contains(name) || before.at(name) != value) {
      task->change(task->context, name.c_str(), value.c_str());
    }
  }
  if (task->log) task->log(task->context, (why_unchanged.empty() ? choice : why_unchanged).c_str());
  return MAPC_OK;
} catch (const std::exception&) {
  return MAPC_ERR_SYSTEM;
}
