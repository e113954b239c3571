#include "libmapclient/mpi/grow/grow_request.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <set>

#include "libmapclient/mpi/grow/shell.h"

namespace mapclient::grow {
namespace {

// Variables that are set inside a job of Slurm, PBS or Torque, LSF, Grid Engine, Flux, OAR, Cobalt,
// LoadLeveler or HTCondor.
constexpr const char* kJobVariables[] = {"SLURM_JOB_ID",      "PBS_JOBID",     "LSB_JOBID",
                                         "SGE_JOB_SPOOL_DIR", "PE_HOSTFILE",   "FLUX_JOB_ID",
                                         "FLUX_URI",          "OAR_JOB_ID",    "COBALT_JOBID",
                                         "LOADL_STEP_ID",     "_CONDOR_JOB_AD"};

Words OwnCommand() {
  std::ifstream file("/proc/self/cmdline");
  Words argv;
  for (std::string word; std::getline(file, word, '\0');) argv.push_back(word);
  argv.at(0) = std::filesystem::read_symlink("/proc/self/exe");
  return argv;
}

// The check is strict because the name becomes an argument of ssh, and a part of MPI's list
// "HOST:RANKS,HOST:RANKS".
bool IsHostName(std::string_view name) {
  name.remove_prefix(name.find('/') + 1);
  return !name.empty() && name[0] != '-' && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) || c == '-' || c == '.' || c == '_';
  });
}

// Pads the input with spaces, which are harmless at the end of a script, so the output needs no
// '='.
std::string Base64(std::string script) {
  constexpr char kDigits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  script.resize((script.size() + 2) / 3 * 3, ' ');
  std::string text;
  for (std::size_t i = 0; i < script.size(); i += 3) {
    std::uint32_t bits = 0;
    for (const unsigned char byte : script.substr(i, 3)) bits = bits << 8 | byte;
    for (int shift = 18; shift >= 0; shift -= 6) text += kDigits[bits >> shift & 63];
  }
  return text;
}

Provider ChooseProvider(const GrowRequest& request) {
  const auto is_set = [&](const char* name) { return !ValueOf(request.environment, name).empty(); };
  Require(is_set(kSubmitVariable) == is_set(kCancelVariable),
          std::string("set both ") + kSubmitVariable + " and " + kCancelVariable + ", or neither");
  const auto* job = std::ranges::find_if(kJobVariables, is_set);
  const char* evidence = job != std::end(kJobVariables) ? *job : nullptr;
  if (is_set(kSubmitVariable)) evidence = kSubmitVariable;
  if (!evidence) return Provider::kSpawn;
  if (!request.allowed_hosts.empty()) {
    throw GrowError(
        MAPC_GROW_ERR_REFUSED,
        std::string("a list of hosts would bypass the scheduler: ") + evidence + " is set");
  }
  if (is_set(kSubmitVariable)) return Provider::kSiteCommands;
  if (is_set("SLURM_JOB_ID")) return Provider::kSlurm;
  throw GrowError(MAPC_GROW_ERR_REFUSED, std::string(evidence) +
                                             " shows a scheduler, which needs " + kSubmitVariable +
                                             " and " + kCancelVariable);
}

}  // namespace

Variables OwnEnvironment() { return ParseVariables(FromArgv(environ)); }

GrowRequest MakeRequest(const mapc_grow_options& options, const Words& rank_hosts) {
  const std::set<std::string> near(rank_hosts.begin(), rank_hosts.end());
  GrowRequest request{.nodes = options.nodes,
                      .ranks_per_node = options.ranks_per_node,
                      .argv = options.argv ? FromArgv(options.argv) : OwnCommand(),
                      .working_dir = std::filesystem::current_path(),
                      .scheduler_options = FromArgv(options.scheduler_options),
                      .allowed_hosts = FromArgv(options.hosts),
                      .near = {near.begin(), near.end()},
                      .environment = OwnEnvironment()};
  if (options.timeout_ms > 0) {
    request.deadline = Clock::now() + std::chrono::milliseconds(options.timeout_ms);
  }
  if (request.ranks_per_node == 0)
    request.ranks_per_node = std::ranges::count(rank_hosts, rank_hosts[0]);
  Require(request.nodes > 0, "a request needs at least one node");
  Require(request.ranks_per_node > 0, "ranks_per_node is negative");
  Require(request.nodes <= (INT_MAX - std::ssize(rank_hosts)) / request.ranks_per_node,
          "that is more ranks than MPI can count");
  Require(!request.argv.empty() && !request.argv[0].empty(), "argv names no program");
  Require(
      request.argv[0].find('/') == std::string::npos || access(request.argv[0].c_str(), X_OK) == 0,
      "the companion's program cannot be run: " + request.argv[0]);

  request.provider = ChooseProvider(request);
  if (request.provider != Provider::kSpawn) return request;
  Require(!request.allowed_hosts.empty(), "without a scheduler, a request needs a list of hosts");
  Require(std::ssize(request.allowed_hosts) >= request.nodes, "the list has too few hosts");
  for (const std::string& host : request.allowed_hosts) {
    Require(IsHostName(host), "this is not the name of one host: " + host);
  }
  return request;
}

// The script is encoded in base64 because launchers do not pass all text unchanged. Hydra's spawn
// drops backslashes, which breaks quoting, and fails on a line break. qsub could read a line of an
// argument as a directive.
std::string RankScript(const GrowRequest& request, const std::string& parent,
                       const std::string& cancel) {
  const Words variables = {kParentVariable + ("=" + parent), kOwnCancelVariable + ("=" + cancel)};
  const std::string script = "export " + Quoted(variables) + "; cd " +
                             Quoted({request.working_dir}) + " && exec " + Quoted(request.argv);
  return "eval \"$(echo " + Base64(script) + " | base64 -d)\"; exit 127";
}

}  // namespace mapclient::grow
