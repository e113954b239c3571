// A parent's validated request for nodes, and the command that starts a companion's rank.
#pragma once

#include <chrono>
#include <stdexcept>
#include <string>

#include "common/base/job_variables.h"
#include "mapclient_grow.h"

namespace mapclient::grow {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

// Code in this folder reports errors by throwing. grow.cc turns them into a status.
struct GrowError : std::runtime_error {
  GrowError(mapc_grow_status code, const std::string& text) : runtime_error(text), status(code) {}
  mapc_grow_status status;
};

inline void Require(bool condition, std::string_view message) {
  if (!condition) throw GrowError(MAPC_GROW_ERR_INVALID, std::string(message));
}

// Set in a companion. The first holds the name that the parent published in the directory, or
// kSpawned. The second names the program that cancels the companion's job.
inline constexpr char kParentVariable[] = "MAPPERD_GROW_PARENT";
inline constexpr char kOwnCancelVariable[] = "MAPPERD_GROW_OWN_CANCEL";
inline constexpr char kSpawned[] = "spawned";

// Set by the site, to the commands that submit and cancel a job under its scheduler.
inline constexpr char kSubmitVariable[] = "MAPPERD_GROW_SUBMIT";
inline constexpr char kCancelVariable[] = "MAPPERD_GROW_CANCEL";

// What provides the nodes.
enum class Provider { kSiteCommands, kSlurm, kSpawn };

struct GrowRequest {
  Provider provider = Provider::kSpawn;
  int nodes = 0;
  int ranks_per_node = 0;
  Time deadline = Time::max();
  Words argv;
  std::string working_dir;
  Words scheduler_options;
  Words allowed_hosts;
  Words near;             // The parent's hosts, without duplicates.
  Variables environment;  // Of rank 0.

  int ranks() const { return nodes * ranks_per_node; }
};

// Validates `options` and fills in the defaults. `rank_hosts` has the host of each of the parent's
// ranks.
GrowRequest MakeRequest(const mapc_grow_options& options, const Words& rank_hosts);

// Returns a one-line sh script that execs a rank of the companion. `parent` and `cancel` become the
// values of kParentVariable and kOwnCancelVariable.
std::string RankScript(const GrowRequest& request, const std::string& parent,
                       const std::string& cancel);

Variables OwnEnvironment();

}  // namespace mapclient::grow
