#include "libmapclient/src/user_settings.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace mapclient {
namespace {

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

}  // namespace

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

}  // namespace mapclient
