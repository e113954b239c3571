// mapctl init and mapctl renew: write a cluster's settings and credentials into a folder.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/trust/credential.h"
#include "common/trust/pem.h"
#include "core/formats/lines.h"
#include "core/util/counting.h"
#include "fmt/format.h"
#include "tools/mapctl/admin/cluster_bundle.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

namespace fs = std::filesystem;
using enum BundleFile::Content;

constexpr char kAuthorityFile[] = "authority.pem";
constexpr char kClusterFile[] = "cluster.toml";

// For each Authority::Stage, the value of --authority that moves on to the next stage.
constexpr std::array<std::string_view, 3> kSteps = {"trust-both", "switch", "drop-old"};

std::string_view NextStep(const Authority& authority) {
  return kSteps[static_cast<int>(authority.stage())];
}

absl::Status AddAddresses(const std::vector<std::string>& typed, int default_port,
                          std::vector<std::string>& addresses) {
  for (const std::string& text : typed) {
    const auto address = ParseAddress(absl::AsciiStrToLower(std::string(Trim(text))), default_port);
    // An etcd member also takes the port after its own.
    if (!address || PortOf(*address) == 0 || PortOf(*address) == 0xffff) {
      return UsageError(fmt::format("'{}' is not an address; write HOST or HOST:PORT", text));
    }
    if (std::ranges::count(addresses, *address) > 0) {
      return UsageError(fmt::format("{} would be in the list twice", *address));
    }
    addresses.push_back(*address);
  }
  return absl::OkStatus();
}

// Adds the nodes that the command line names.
absl::Status AddNodes(const SetupOptions& options, Settings& cluster) {
  if (!options.etcd.empty() && !cluster.etcd.empty()) {
    return UsageError("this cluster has its etcd members already, and mapctl does not change them");
  }
  RETURN_IF_ERROR(AddAddresses(options.candidates, kDefaultPort, cluster.candidates));
  std::vector<std::string> etcd = options.etcd;
  if (etcd.empty() && cluster.etcd.empty() && cluster.candidates.size() > 1) {
    for (const std::string& candidate : cluster.candidates) etcd.push_back(HostOf(candidate));
  }
  RETURN_IF_ERROR(AddAddresses(etcd, kDefaultEtcdPort, cluster.etcd));
  for (const std::string& member : cluster.etcd) {
    const std::string peers = fmt::format("{}:{}", HostOf(member), PortOf(member) + 1);
    if (std::ranges::count(cluster.etcd, peers) + std::ranges::count(cluster.candidates, peers) +
        std::ranges::count(cluster.candidates, member)) {
      return UsageError(
          fmt::format("the etcd member {} needs that port and the next for itself", member));
    }
  }
  // The daemon's own parser checks the remaining limits.
  return OrUsageError(ParseSettings("the settings", FormatCluster(cluster))).status();
}

void WarnOfWeakEtcd(int members) {
  if (members == 1 || members == 2) {
    Remark(
        "an etcd of {} stops agreeing on maps when any one fails; --etcd can name "
        "three nodes, which need not be candidates",
        Pluralize(members, "member"));
  } else if (members > 0 && members % 2 == 0) {
    Remark("an etcd of {} members survives no more failures than one of {}", members, members - 1);
  }
}

// Locks `folder` against another mapctl until the descriptor is closed.
absl::StatusOr<Descriptor> Lock(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock) return FileError("open", folder);
  flock(lock.get(), LOCK_EX);  // Some shared file systems have no locks.
  return lock;
}

// Writes all the files into a private temporary folder before any of them replaces an old file.
absl::Status WriteFiles(const fs::path& folder, const std::vector<BundleFile>& files) {
  ASSIGN_OR_RETURN(const auto drafts, TemporaryFolder::Create(folder, "draft."));
  const auto draft = [&](std::size_t index) { return drafts.path() / std::to_string(index); };
  for (std::size_t i = 0; i < files.size(); ++i) {
    RETURN_IF_ERROR(ReplaceFile(draft(i), files[i].text));
    if (chmod(draft(i).c_str(), files[i].mode()) != 0) return FileError("write", draft(i));
  }
  for (std::size_t i = 0; i < files.size(); ++i) {
    const fs::path path = folder / files[i].path;
    mkdir(path.parent_path().c_str(), 0700);
    if (rename(draft(i).c_str(), path.c_str()) != 0) return FileError("write", path);
  }
  return absl::OkStatus();
}

// Writes `files` and new credentials, and says what to do with them.
Result WriteBundle(const SetupOptions& options, const Settings& cluster, const Authority& authority,
                   std::vector<BundleFile> files, const std::vector<std::string>& advice) {
  const fs::path folder = options.words.back();
  const Time expires_at = WallTime() + std::chrono::days(options.days);
  std::ranges::move(CredentialFiles(cluster, authority, expires_at), std::back_inserter(files));
  std::ranges::sort(files, {}, &BundleFile::path);
  // cluster.toml and authority.pem are written last, so that an interrupted command can be run
  // again.
  std::vector<BundleFile> all = files;
  all.push_back({kClusterFile, kSettings,
                 "# The nodes that `mapctl renew` writes for.\n" + FormatCluster(cluster)});
  all.push_back({kAuthorityFile, kSecret, authority.Pem()});
  RETURN_IF_ERROR(WriteFiles(folder, all));

  TextTable table;
  table.Add("COPY", "TO", "AS", "OWNER", "MODE");
  Json listed = Json::array();
  for (const BundleFile& file : files) {
    const std::string path = folder / file.path;
    const std::string mode = fmt::format("{:04o}", file.mode());
    table.Add(path, file.node, file.destination, file.owner, mode);
    listed.push_back(
        With(JSON_OF(file, node, destination, owner), {{"path", path}, {"mode", mode}}));
  }
  if (options.json) {
    PrintJson({{"cluster", cluster.cluster},
               {"expires_at", expires_at},
               {"files", listed},
               {"advice", advice}});
    return ExitCode::kOk;
  }
  table.Print();
  PrintLine();
  PrintLine("The credentials last until {}.", FormatDate(expires_at));
  for (const std::string& line : advice) PrintLine(line);
  return ExitCode::kOk;
}

absl::Status CheckClock() {
  if (WallTime() > std::chrono::sys_days(std::chrono::year(2025) / 1 / 1)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      fmt::format("this machine's clock says {}; set it, since credentials are dated by it",
                  FormatDate(WallTime())));
}

// Applies --authority. A step may be repeated but not skipped, since nodes would then refuse each
// other.
absl::StatusOr<Authority> AfterStep(const Authority& authority, const std::string& step) {
  if (step == NextStep(authority)) return authority.AtNextStage();
  const int stage = static_cast<int>(authority.stage());
  if (step.empty() || (stage > 0 && step == kSteps[stage - 1])) return authority;
  return UsageError(fmt::format("the steps of a change of authority are {}; the next one is {}",
                                fmt::join(kSteps, ", "), NextStep(authority)));
}

// Returns the settings files that are missing or out of date. A file that the admin has edited is
// left alone, with a message if it needs a change.
std::vector<BundleFile> StaleSettings(const fs::path& folder, const Settings& was,
                                      const Settings& cluster) {
  const std::vector<BundleFile> pristine = SettingsFiles(was);
  std::vector<BundleFile> stale;
  for (const BundleFile& file : SettingsFiles(cluster)) {
    const auto text = ReadFile(folder / file.path, kMaxSettingsBytes);
    const auto old = std::ranges::find(pristine, file.path, &BundleFile::path);
    if (absl::IsNotFound(text.status()) ||
        (old != pristine.end() && text.value_or("") == old->text && old->text != file.text)) {
      stale.push_back(file);
    } else if (file.content == kSettings) {
      const auto held = ParseSettings(file.path, text.value_or(""));
      const Settings wanted = *ParseSettings(file.path, file.text);
      if (held.ok() && held->candidates == wanted.candidates && held->etcd == wanted.etcd) continue;
      Remark("{} is left as it is; give it the candidates{} of {}", (folder / file.path).string(),
             wanted.etcd.empty() ? "" : " and etcd", (folder / kClusterFile).string());
    }
  }
  return stale;
}

constexpr char kStartEtcd[] =
    "On each etcd member, install etcd-server, copy its files, and run "
    "`systemctl restart --no-block etcd`.";

std::vector<std::string> RenewalAdvice(const SetupOptions& options, const Settings& was,
                                       const Settings& cluster, const Authority& authority) {
  std::vector<std::string> advice = {
      "Copy them at any pace: mapperd and etcd load a new credential while they run."};
  if (was.etcd != cluster.etcd) advice.emplace_back(kStartEtcd);
  if (was != cluster) advice.emplace_back("Restart mapperd where mapperd.toml has changed.");
  if (!options.authority_step.empty() && !was.etcd.empty()) {
    advice.emplace_back(
        "etcd reads its authorities only at its start: restart one member at a time.");
  }
  if (authority.stage() != Authority::Stage::kSettled) {
    advice.push_back(fmt::format(
        "The old authority is still trusted. Once every node and image has these files, go on "
        "with `--authority {}`.",
        NextStep(authority)));
  }
  return advice;
}

}  // namespace

Result RunInit(const SetupOptions& options) {
  const fs::path folder = options.words[1];
  Settings cluster;
  cluster.cluster = options.words[0];
  cluster.mode = options.mode == "route" ? Mode::kRoute : Mode::kObserve;
  const auto named = ParseSettings("", fmt::format("cluster = '{}'", cluster.cluster));
  if (!named.ok() || named->cluster != cluster.cluster) {
    return UsageError(
        fmt::format("'{}' cannot name a cluster; use up to 64 letters, digits, '-', '_' and '.'",
                    cluster.cluster));
  }
  RETURN_IF_ERROR(AddNodes(options, cluster));
  RETURN_IF_ERROR(CheckClock());
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) return FileError("create", folder);
  ASSIGN_OR_RETURN(const auto lock, Lock(folder));
  if (std::error_code unreadable; !fs::is_empty(folder, unreadable)) {
    return absl::AlreadyExistsError(
        fmt::format("{} is not empty; name a new folder, or use `mapctl renew`", folder.string()));
  }
  WarnOfWeakEtcd(std::ssize(cluster.etcd));
  std::vector<std::string> advice;
  if (!cluster.etcd.empty()) advice.emplace_back(kStartEtcd);
  advice.push_back(fmt::format("Keep {} safe and off the nodes: `mapctl renew` needs it.",
                               (folder / kAuthorityFile).string()));
  return WriteBundle(options, cluster, Authority::Create(cluster.cluster), SettingsFiles(cluster),
                     advice);
}

Result RunRenew(const SetupOptions& options) {
  const fs::path folder = options.words[0];
  ASSIGN_OR_RETURN(const auto lock, Lock(folder));
  ASSIGN_OR_RETURN(const auto pem, ReadFile(folder / kAuthorityFile, kMaxPemBytes));
  ASSIGN_OR_RETURN(const auto toml, ReadFile(folder / kClusterFile, kMaxSettingsBytes));
  ASSIGN_OR_RETURN(const auto saved, Authority::Parse((folder / kAuthorityFile).string(), pem));
  ASSIGN_OR_RETURN(const auto was, ParseSettings((folder / kClusterFile).string(), toml));
  if (was.cluster != saved.cluster() || was.candidates.empty()) {
    return absl::InvalidArgumentError(fmt::format("{} must name the cluster {} and its candidates",
                                                  (folder / kClusterFile).string(),
                                                  saved.cluster()));
  }
  ASSIGN_OR_RETURN(const auto authority, AfterStep(saved, options.authority_step));
  Settings cluster = was;
  RETURN_IF_ERROR(AddNodes(options, cluster));
  RETURN_IF_ERROR(CheckClock());
  if (was.etcd != cluster.etcd) WarnOfWeakEtcd(std::ssize(cluster.etcd));
  return WriteBundle(options, cluster, authority, StaleSettings(folder, was, cluster),
                     RenewalAdvice(options, was, cluster, authority));
}

}  // namespace mapperd::mapctl
