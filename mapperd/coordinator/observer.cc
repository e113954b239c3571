#include "mapperd/coordinator/observer.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kFirstPause = 500ms;
constexpr auto kLastPause = 64s;

}  // namespace

void Observer::ExpectNewTables() {
  pause_ = kFirstPause;
  read_at_ = std::min(read_at_, std::max(Clock::now() + pause_, not_before_));
}

void Observer::Fill(const Map& map, Map& next, std::string& cause) {
  Routes& routes = next.routing.routes;
  routes = Align(map.routing.routes, next.fabric);
  const Clock::time_point start = Clock::now();
  if (start < read_at_) return;

  Routes read = lookout_.ReadRoutes(next.fabric);
  for (std::size_t i = 0; i < read.columns.size(); ++i) {
    if (SameColumn(read.columns[i], routes.columns[i])) read.columns[i] = routes.columns[i];
  }
  const bool changed = read != routes;
  if (changed && next.fabric == map.fabric && next.policy == map.policy)
    cause = "the switches' tables changed";
  routes = std::move(read);

  // Reading takes at most a quarter of the time, and goes on until the tables are at rest.
  not_before_ = Clock::now() + 3 * (Clock::now() - start);
  const bool at_rest = !changed && routes.unread.empty() &&
                       verifier_.Check(next.fabric, routes).hosts.unreachable == 0;
  pause_ = changed ? kFirstPause : std::min<Clock::duration>(2 * pause_, kLastPause);
  read_at_ = at_rest ? kNever : std::max(Clock::now() + pause_, not_before_);
}

}  // namespace mapperd
