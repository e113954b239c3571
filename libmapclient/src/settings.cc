// Implements mapclient_settings.h. It takes the variables that choices.h proposes, drops those that
// the user has set, and records the rest.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "common/base/job_variables.h"
#include "libmapclient/src/choices.h"
#include "libmapclient/src/snapshot.h"
#include "mapclient_settings.h"

struct mapc_settings {
  std::vector<std::pair<std::string, std::optional<std::string>>> changes;
  std::vector<std::string> kept;
  mapc_transport transport = MAPC_TRANSPORT_NONE;
  std::string text;
};

namespace mapclient {
namespace {

// Records the variables that the library has set, as "1;NAME=VALUE;...", where 1 is the version. A
// later version may only add entries that contain no '='.
constexpr char kRecordVariable[] = "OMPI_MAPPERD_SET";

namespace fs = std::filesystem;

constexpr char kMca[] = "OMPI_MCA_";
constexpr std::uintmax_t kMaxFileBytes = 1 << 20;

// Lines are "name = value", or in a file for --tune "--mca name value" and "-x NAME=VALUE".
void ReadSettings(const fs::path& path, const std::string& prefix, Variables& into) {
  // file_size returns its maximum for a missing file, and for a pipe, which could block.
  std::error_code absent;
  if (fs::file_size(path, absent) > kMaxFileBytes) return;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> words = Split(line.substr(0, line.find('#')), " \t\r=\"'");
    if (words.size() >= 2 && !words[0].starts_with('-')) into.emplace(prefix + words[0], words[1]);
    for (std::size_t i = 0; i + 2 < words.size(); ++i) {
      if (words[i] == "-x") into.emplace(words[i + 1], words[i + 2]);
      if (words[i].ends_with("-mca")) into.emplace(kMca + words[i + 1], words[i + 2]);
    }
  }
}

// The folders in which the job's Open MPI may keep the site's file, the likeliest first.
std::vector<fs::path> OpenMpiFolders(const Variables& environment) {
  std::vector<fs::path> folders;
  for (const char* name : {"OPAL_SYSCONFDIR", "MPI_SYSCONFIG"}) {
    if (environment.contains(name)) folders.emplace_back(ValueOf(environment, name));
  }
  if (environment.contains("OPAL_PREFIX")) {
    folders.push_back(fs::path(ValueOf(environment, "OPAL_PREFIX")) / "etc");
  }
  for (const fs::path bin : Split(ValueOf(environment, "PATH"), ":")) {
    if (access((bin / "ompi_info").c_str(), F_OK) != 0) continue;
    folders.push_back(bin / "../etc");
    break;
  }
  folders.emplace_back("/etc/openmpi");
  return folders;
}

// Each setting is listed under the name of the matching environment variable. We must not set that
// variable: it would override the file, or conflict with it. For example, Open MPI gives up if it
// has both if_include and if_exclude.
struct FileSettings {
  Variables user;
  Variables site;
};

// Reads the configuration files of a job's runtimes, to find what the user and the site have set.
FileSettings ReadFileSettings(const Variables& environment) {
  FileSettings found;
  for (const char* list : {"mca_base_param_files", "mca_param_files", "mca_base_param_file_prefix",
                           "mca_base_envar_file_prefix"}) {
    for (const std::string& path : Split(ValueOf(environment, std::string(kMca) + list), ":,")) {
      ReadSettings(path, kMca, found.user);
    }
  }
  ReadSettings(ValueOf(environment, "NCCL_CONF_FILE"), "", found.user);
  ReadSettings(fs::path(ValueOf(environment, "UCX_CONFIG_DIR")) / "ucx.conf", "", found.user);
  if (const fs::path home = ValueOf(environment, "HOME"); !home.empty()) {
    ReadSettings(home / ".openmpi/mca-params.conf", kMca, found.user);
    ReadSettings(home / "ucx.conf", "", found.user);
    ReadSettings(home / ".nccl.conf", "", found.user);
  }
  for (const fs::path& folder : OpenMpiFolders(environment)) {
    const fs::path file = folder / "openmpi-mca-params.conf";
    if (access(file.c_str(), F_OK) != 0) continue;
    ReadSettings(file, kMca, found.site);
    break;
  }
  for (const char* path : {"/etc/ucx/ucx.conf", "/etc/nccl.conf", "/etc/libfabric.conf"}) {
    ReadSettings(path, "", found.site);
  }
  return found;
}

// Whether the user's UCX_TLS allows a transport for verbs devices or, if `verbs` is false, for TCP.
// UCX_TLS is a list of transports, or "^" followed by the transports to avoid.
bool UcxCanUse(const std::string& tls, bool verbs) {
  const Words names = Split(tls, "^,");
  const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  if (names.empty() || has("all")) return true;
  if (tls.starts_with('^')) return !has(verbs ? "ib" : "tcp");
  if (!verbs) return has("tcp");
  return has("ib") || std::ranges::any_of(names, [](const std::string& name) {
           return name.starts_with("rc") || name.starts_with("ud") || name.starts_with("dc");
         });
}

mapc_settings Decide(OwnDevices own, Variables environment) {
  if (own.networks.empty()) {
    own.networks = NetworksWithOwnAddress(Split(ValueOf(environment, MAPC_NETWORKS_VARIABLE), ","));
  }
  const Variables recorded = ParseVariables(Split(ValueOf(environment, kRecordVariable), ";"));
  const Words keep = Split(ValueOf(environment, MAPC_KEEP_VARIABLE), ", ");
  FileSettings files = ReadFileSettings(environment);
  const std::vector<Choice> choices = Choose(own, ValueOf(files.site, kPml));
  // The site's file usually has these from the distribution, so they do not count as a user's
  // choice.
  for (const char* name : {kPml, "OMPI_MCA_btl", "OMPI_MCA_mtl"}) files.site.erase(name);

  Variables ours;
  for (const auto& [name, value] : recorded) {
    if (ValueOf(environment, name) == value) ours.insert(environment.extract(name));
  }
  Variables& users = environment;
  users.merge(files.user);
  users.merge(files.site);
  const auto is_users = [&](const std::string& name) {
    return users.contains(name) || std::ranges::count(keep, name) > 0;
  };

  mapc_settings settings;
  if (!own.networks.empty())
    settings.changes.emplace_back(MAPC_NETWORKS_VARIABLE, Join(own.networks));
  std::string record;
  for (const Choice& choice : choices) {
    const bool kept = std::ranges::count(keep, "all") > 0 || is_users(choice.name) ||
                      std::ranges::any_of(choice.rivals, is_users) ||
                      (choice.name == "UCX_NET_DEVICES" && !choice.value.empty() &&
                       !UcxCanUse(ValueOf(users, "UCX_TLS"), !own.verbs.empty()));
    if (kept) settings.kept.push_back(choice.name);
    if (!kept && !choice.value.empty()) {
      settings.changes.emplace_back(choice.name, choice.value);
      record += ';' + choice.name + '=' + choice.value;
    } else if (ours.contains(choice.name)) {
      settings.changes.emplace_back(choice.name, std::nullopt);
    }
  }
  if (!record.empty()) {
    settings.changes.emplace_back(kRecordVariable, '1' + record);
  } else if (users.contains(kRecordVariable)) {
    settings.changes.emplace_back(kRecordVariable, std::nullopt);
  }

  if (!own.verbs.empty()) {
    settings.transport = MAPC_TRANSPORT_VERBS;
    settings.text = "RDMA on " + Join(own.verbs);
  } else if (!own.interfaces.empty()) {
    settings.transport = MAPC_TRANSPORT_IP;
    settings.text = "TCP on " + Join(own.interfaces);
  } else {
    settings.text = own.why_none;
  }
  return settings;
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_settings_open(const char* run_dir, const char* const* environment,
                               mapc_settings** settings) {
  return OpenHandle<mapc_settings>(settings, [&](auto& opened) {
    const Variables variables = ParseVariables(FromArgv(environment ? environment : environ));
    opened = std::make_unique<mapc_settings>(Decide(FindOwnDevices(run_dir), variables));
    return MAPC_OK;
  });
}

void mapc_settings_close(mapc_settings* settings) { delete settings; }

const char* mapc_settings_name(const mapc_settings* settings, uint32_t index) {
  if (!settings || index >= settings->changes.size()) return nullptr;
  return settings->changes[index].first.c_str();
}

const char* mapc_settings_value(const mapc_settings* settings, uint32_t index) {
  if (!settings || index >= settings->changes.size()) return nullptr;
  const std::optional<std::string>& value = settings->changes[index].second;
  return value ? value->c_str() : nullptr;
}

const char* mapc_settings_kept(const mapc_settings* settings, uint32_t index) {
  return settings && index < settings->kept.size() ? settings->kept[index].c_str() : nullptr;
}

mapc_transport mapc_settings_transport(const mapc_settings* settings) {
  return settings ? settings->transport : MAPC_TRANSPORT_NONE;
}

const char* mapc_settings_text(const mapc_settings* settings) {
  return settings ? settings->text.c_str() : "";
}
