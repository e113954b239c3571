// What a parent asks for, as a checked value, and how a companion is started from it.
#pragma once

#include <chrono>
#include <stdexcept>
#include <string>

#include "common/base/job_variables.h"
#include "mapclient_grow.h"

namespace mapclient::grow {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

// Whatever goes wrong in this folder throws, and becomes a status at the C interface.
struct Failure : std::runtime_error {
  Failure(mapc_grow_status code, const std::string& text) : runtime_error(text), status(code) {}
  mapc_grow_status status;
};

inline void Require(bool condition, std::string_view otherwise) {
  if (!condition) throw Failure(MAPC_GROW_ERR_INVALID, std::string(otherwise));
}

// In a companion: its parent's name in the directory, or kSpawned; and the program that cancels it.
inline constexpr char kParentVariable[] = "MAPPERD_GROW_PARENT";
inline constexpr char kOwnCancelVariable[] = "MAPPERD_GROW_OWN_CANCEL";
inline constexpr char kSpawned[] = "spawned";

inline constexpr char kSubmitVariable[] = "MAPPERD_GROW_SUBMIT";
inline constexpr char kCancelVariable[] = "MAPPERD_GROW_CANCEL";

enum class Way { kSiteCommands, kSlurm, kSpawn };

struct Order {
  Way way = Way::kSpawn;
  int nodes = 0;
  int ranks_per_node = 0;
  Time deadline = Time::max();
  Words argv;
  std::string folder;
  Words scheduler_options;
  Words allowed_hosts;
  Words near;             // The parent's hosts, once each.
  Variables environment;  // Of rank 0.

  int ranks() const { return nodes * ranks_per_node; }
};

// `rank_hosts` has the host of each of the parent's ranks.
Order TakeOrder(const mapc_grow_options& options, const Words& rank_hosts);

// One line for sh, which becomes a rank of the companion.
std::string RankScript(const Order& order, const std::string& parent, const std::string& cancel);

Variables OwnEnvironment();

}  // namespace mapclient::grow
