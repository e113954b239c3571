#include "core/handover/lane_survey.h"

#include <numeric>

#include "core/util/counting.h"
#include "core/verify/trace.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::size_t kPairsInStep = 8;
constexpr int kMaxAttempts = 3;
// After this many steps in a row with no useful answer, the survey ends with what it has.
constexpr int kMaxSilentSteps = 256;

}  // namespace

LaneSurvey::LaneSurvey(std::shared_ptr<const Map> map, Cycle loop, std::uint64_t max_pairs)
    : map_(std::move(map)), loop_(std::move(loop)) {
  for (const EndPort& end : map_->fabric.end_ports()) {
    if (end.role != EndPort::Role::kHost || !end.present || !end.row || !IsUnicast(end.lid)) {
      continue;
    }
    senders_.push_back(&end);
    for (int offset = 0; offset < 1 << end.lmc; ++offset) {
      receivers_.emplace_back(Destination{end.guid, static_cast<std::uint8_t>(offset)},
                              static_cast<Lid>(Raw(end.lid) + offset));
    }
  }
  const std::uint64_t all = senders_.size() * receivers_.size();
  pairs_ = all - receivers_.size();
  to_visit_ = std::min(all, max_pairs);
  // A stride with no factor in common with `all` visits no pair twice, and favours no receiver.
  stride_ = to_visit_ == 0 ? 1 : all / to_visit_;
  while (std::gcd(stride_, all) != 1) ++stride_;

  for (std::size_t i = 0; i < loop_.size(); ++i) {
    if (const auto pair = FindPairThrough(loop_[i], loop_[(i + 1) % loop_.size()])) {
      waiting_.push_back(*pair);
    }
  }
}

// Returns a pair whose route leaves one switch by `channel`, and the next switch by `next`.
std::optional<LaneSurvey::Pair> LaneSurvey::FindPairThrough(PortId channel, PortId next) const {
  const Fabric& fabric = map_->fabric;
  const Routes& routes = map_->routing.routes;
  std::map<Row, const EndPort*> one_on_each_leaf;
  for (const EndPort* sender : senders_) one_on_each_leaf.emplace(*sender->row, sender);
  for (const auto& [to, lid] : receivers_) {
    const Entries& entries = *routes.columns[*routes.IndexOf(to)];
    if (entries[*fabric.RowOf(channel.node)] != channel.port ||
        entries[*fabric.RowOf(next.node)] != next.port) {
      continue;
    }
    for (const auto& [row, from] : one_on_each_leaf) {
      const Route route = Trace(fabric, routes, *from, to);
      if (route.ending == Ending::kDelivered &&
          std::ranges::count(route.hops, channel.node, &Hop::node) > 0) {
        return Pair{.from = from, .to = to, .to_lid = lid, .is_counted = false};
      }
    }
  }
  return std::nullopt;
}

std::vector<LaneSurvey::Pair> LaneSurvey::TakeBatch() {
  std::vector<Pair> batch;
  for (; batch.size() < kPairsInStep && !waiting_.empty(); waiting_.pop_front()) {
    batch.push_back(waiting_.front());
  }
  while (has_examined_loop_ && batch.size() < kPairsInStep && visited_ < to_visit_) {
    const std::uint64_t number = visited_++ * stride_ % (senders_.size() * receivers_.size());
    const auto& [to, lid] = receivers_[number % receivers_.size()];
    const Pair pair{.from = senders_[number / receivers_.size()], .to = to, .to_lid = lid};
    if (pair.from->guid == to.port) continue;
    if (CrossingsOf(pair).size() < 2) {
      ++examined_;  // With under two channels between switches, a route adds no dependency.
    } else {
      batch.push_back(pair);
    }
  }
  return batch;
}

// Leaves out the last switch, since a cable to a host is on no cycle. A route that does not deliver
// is a fault of its own, has no path record, and gives nothing here.
std::vector<LaneSource::Crossing> LaneSurvey::CrossingsOf(const Pair& pair) const {
  const Route route = Trace(map_->fabric, map_->routing.routes, *pair.from, pair.to);
  std::vector<LaneSource::Crossing> crossings;
  for (std::size_t i = 0; route.ending == Ending::kDelivered && i + 1 < route.hops.size(); ++i) {
    crossings.push_back({route.hops[i].node, route.hops[i].in, route.hops[i].out});
  }
  return crossings;
}

void LaneSurvey::Step(LaneSource& source) {
  if (is_done_) return;
  std::vector<Pair> batch = TakeBatch();
  std::vector<LaneSource::Path> paths;
  paths.reserve(batch.size());
  for (const Pair& pair : batch) paths.push_back({pair.from->lid, pair.to_lid});
  const std::vector<std::optional<std::uint8_t>> levels = source.ServiceLevels(paths);

  std::vector<std::vector<LaneSource::Crossing>> crossings(batch.size());
  std::set<LaneSource::Crossing> wanted;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (levels[i]) crossings[i] = CrossingsOf(batch[i]);
    wanted.insert(crossings[i].begin(), crossings[i].end());
  }
  ReadLaneTables(wanted, source);

  ++silent_steps_;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (levels[i] && AddRoute(crossings[i], *levels[i])) {
      examined_ += batch[i].is_counted;
      silent_steps_ = 0;
    } else if (++batch[i].attempts < kMaxAttempts) {
      waiting_.push_back(batch[i]);
    }
  }
  if (silent_steps_ >= kMaxSilentSteps) {
    waiting_.clear();
    visited_ = to_visit_;
  }
  if (waiting_.empty() && (!has_examined_loop_ || visited_ == to_visit_)) Conclude();
}

void LaneSurvey::ReadLaneTables(const std::set<LaneSource::Crossing>& wanted, LaneSource& source) {
  std::vector<LaneSource::Crossing> missing;
  for (const LaneSource::Crossing& crossing : wanted) {
    if (!tables_.contains(crossing)) missing.push_back(crossing);
  }
  const auto tables = source.LaneTables(missing);
  for (std::size_t i = 0; i < missing.size(); ++i) {
    if (tables[i]) tables_.emplace(missing[i], *tables[i]);
  }
}

// Adds the route's dependencies. Returns false, and adds none, if one of its lanes is unknown.
bool LaneSurvey::AddRoute(std::span<const LaneSource::Crossing> crossings,
                          std::uint8_t service_level) {
  std::vector<Lane> route;
  for (const LaneSource::Crossing& crossing : crossings) {
    const auto found = tables_.find(crossing);
    if (found == tables_.end()) return false;
    const LaneSource::LaneTable& table = found->second;
    // A port with one lane needs no SL2VL table.
    const std::uint8_t lane = table.operational == 1 ? 0 : table.by_service_level.at(service_level);
    if (lane >= table.operational) return false;
    route.emplace_back(PortId{crossing.node, crossing.out}, lane);
  }
  for (std::size_t i = 0; i < route.size(); ++i) {
    lanes_.insert(route[i].second);
    if (i > 0) dependencies_[route[i - 1]].insert(route[i]);
  }
  return true;
}

// Removes the lanes that wait for no other, until none is left or each one waits. From any that is
// left, a walk then runs into a cycle.
Cycle LaneSurvey::FindCycle() const {
  std::map<Lane, std::set<Lane>> waits_for = dependencies_;
  std::map<Lane, std::vector<Lane>> waiters;
  for (const auto& [lane, nexts] : dependencies_) {
    for (const Lane& next : nexts) waiters[next].push_back(lane);
  }
  std::vector<Lane> idle;
  for (const auto& [lane, unused] : waiters) {
    if (!waits_for.contains(lane)) idle.push_back(lane);
  }
  while (!idle.empty()) {
    const Lane lane = idle.back();
    idle.pop_back();
    for (const Lane& waiter : waiters[lane]) {
      waits_for[waiter].erase(lane);
      if (!waits_for[waiter].empty()) continue;
      waits_for.erase(waiter);
      idle.push_back(waiter);
    }
  }
  if (waits_for.empty()) return {};
  Cycle walk;
  std::map<Lane, std::size_t> positions;
  Lane at = waits_for.begin()->first;
  for (; positions.emplace(at, walk.size()).second; at = *waits_for[at].begin()) {
    walk.push_back(at.first);
  }
  walk.erase(walk.begin(), walk.begin() + positions[at]);
  return walk;
}

// Runs twice at most: after the routes of `loop_`, and after all the others.
void LaneSurvey::Conclude() {
  using enum LaneCheck::Result;
  is_done_ = std::exchange(has_examined_loop_, true) || visited_ == to_visit_;
  LaneCheck check{.result = kNoLoop,
                  .lanes = static_cast<std::uint32_t>(lanes_.size()),
                  .pairs = pairs_,
                  .examined = examined_,
                  .loop = FindCycle()};
  if (!check.loop.empty() || (is_done_ && check.lanes == 1)) {
    // With one lane in use, nothing breaks the loop, even if the sample has missed it.
    if (check.loop.empty()) check.loop = loop_;
    check.result = kLoop;
    is_done_ = true;
  } else if (check.lanes == 0) {
    check = {};
    is_done_ = true;
  } else if (check.lanes == 1) {
    return;
  }
  result_ = std::move(check);
}

Report WithLanes(Report report, const Map& map) {
  using enum LaneCheck::Result;
  // A forwarding loop is a credit loop on every lane.
  if (report.host_credit_loop.empty() || report.looping_destinations > 0) return report;
  const LaneCheck& check = map.lane_check;
  if (check.result == kLoop && !check.loop.empty()) report.host_credit_loop = check.loop;
  if (check.result == kNoLoop || check.result == kPending) {
    report.host_credit_loop.clear();
    report.credit_loop.clear();
  }
  return report;
}

std::optional<std::string> DescribeLaneGap(const Report& report, const Map& map) {
  using enum LaneCheck::Result;
  const LaneCheck& check = map.lane_check;
  if (report.host_credit_loop.empty() || map.mode == Mode::kRoute || check.result == kLoop) {
    return std::nullopt;
  }
  if (check.result == kNotExamined) {
    return "virtual lanes may break the credit loop, but they have not been read: that needs a "
           "daemon in observe mode, and an SA that answers its path queries";
  }
  if (check.result == kPending) {
    return "the routes have a credit loop on one lane, and the daemon is still reading their lanes";
  }
  if (check.examined >= check.pairs) return std::nullopt;
  const std::string found = "the routes have a credit loop on one lane, which virtual lanes break";
  if (check.examined == 0) {
    return found + ". The daemon has yet to examine the routes for other loops: try again later";
  }
  return fmt::format("{}. Only {} of {} have been examined for other loops", found,
                     WithCommas(check.examined), Pluralize(check.pairs, "route"));
}

}  // namespace mapperd
