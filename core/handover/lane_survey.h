// Finds out whether virtual lanes (VLs) break a credit loop that routes have on one lane.
//
// A packet's service level (SL) comes from the path record of its sender and receiver. Each switch
// maps the SL to a lane of its exit port. So the survey follows each pair's route, and looks for a
// cycle in the dependency graph whose vertices are the lanes of the channels. Pure.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "core/fabric/map.h"
#include "core/verify/report.h"

namespace mapperd {

// Answers the survey's questions, in their order. An empty optional means that no answer came.
class LaneSource {
 public:
  struct Path {
    Lid from{};
    Lid to{};
  };
  // A way through one switch.
  struct Crossing {
    Guid node{};
    PortNum in{};
    PortNum out{};

    friend auto operator<=>(const Crossing&, const Crossing&) = default;
  };
  struct LaneTable {
    std::array<std::uint8_t, 16> by_service_level{};  // The SL2VL table.
    int operational = 1;                              // How many data lanes the exit port runs.
  };

  virtual ~LaneSource() = default;
  virtual std::vector<std::optional<std::uint8_t>> ServiceLevels(std::span<const Path> paths) = 0;
  virtual std::vector<std::optional<LaneTable>> LaneTables(std::span<const Crossing> crossings) = 0;
};

class LaneSurvey {
 public:
  // Every pair of 256 host ports. Of a larger fabric, an even sample of this size is examined.
  static constexpr std::uint64_t kMaxPairs = 1 << 16;

  // `loop` is a credit loop of the map's host routes on one lane. The routes that form it are
  // examined first, so a fabric that uses one lane costs only a few questions, whatever its size.
  LaneSurvey(std::shared_ptr<const Map> map, Cycle loop, std::uint64_t max_pairs = kMaxPairs);

  // Examines a few more pairs. A pair with a missing answer is tried again, a few times.
  void Step(LaneSource& source);
  bool is_done() const { return is_done_; }
  // kPending until the routes of `loop` have been examined. The result then stays the same until
  // the survey is done.
  const LaneCheck& result() const { return result_; }

 private:
  struct Pair {
    const EndPort* from = nullptr;
    Destination to;
    Lid to_lid{};
    int attempts = 0;
    bool is_counted = true;  // False for the routes of `loop`, which may come again later.
  };
  using Lane = std::pair<PortId, std::uint8_t>;  // A channel, and one of its lanes.

  std::optional<Pair> FindPairThrough(PortId channel, PortId next) const;
  std::vector<Pair> TakeBatch();
  std::vector<LaneSource::Crossing> CrossingsOf(const Pair& pair) const;
  void ReadLaneTables(const std::set<LaneSource::Crossing>& wanted, LaneSource& source);
  bool AddRoute(std::span<const LaneSource::Crossing> crossings, std::uint8_t service_level);
  Cycle FindCycle() const;
  void Conclude();

  std::shared_ptr<const Map> map_;
  Cycle loop_;
  std::vector<const EndPort*> senders_;
  std::vector<std::pair<Destination, Lid>> receivers_;
  std::uint64_t pairs_ = 0;

  // The pairs are numbered by sender and receiver, and visited with a stride.
  std::uint64_t stride_ = 1;
  std::uint64_t visited_ = 0;
  std::uint64_t to_visit_ = 0;
  std::deque<Pair> waiting_;
  bool has_examined_loop_ = false;
  int silent_steps_ = 0;

  std::map<LaneSource::Crossing, LaneSource::LaneTable> tables_;
  std::map<Lane, std::set<Lane>> dependencies_;
  std::set<std::uint8_t> lanes_;
  std::uint64_t examined_ = 0;
  LaneCheck result_{.result = LaneCheck::Result::kPending};
  bool is_done_ = false;
};

// Returns `report`, which is the verifier's on the routes of `map`, as the lanes correct it. It has
// no credit loop if the lanes break it, or while they are being examined.
Report WithLanes(Report report, const Map& map);

// If `report` has a credit loop on one lane, says what was not examined about the lanes. Otherwise,
// or if everything was examined, returns nothing.
std::optional<std::string> DescribeLaneGap(const Report& report, const Map& map);

}  // namespace mapperd
