#include "tests/unit/simulation/cluster.h"

namespace mapperd::test {

Cluster::Cluster(std::uint64_t seed, int candidates, int agents, Plant plant)
    : stage(seed, plant),
      network(stage, candidates + agents + 1),
      etcd(stage, network, candidates, candidates + agents, [this](int i) { daemon(i).Wake(); }),
      switches(stage, etcd),
      candidates_(candidates) {
  for (int i = 0; i < candidates + agents; ++i) {
    daemons_.emplace_back(*this, i, i < candidates ? Role::kCandidate : Role::kAgent);
  }
  report_versions_[""].resize(size());
  switches.MoveMaster(0);
}

Daemon* Cluster::leader() {
  for (int i = 0; i < candidates_; ++i) {
    if (IsLive(daemon(i)) && daemon(i).tree_node().is_leading()) return &daemon(i);
  }
  return nullptr;
}

int Cluster::Depth(int index) {
  if (index < candidates_) return 0;
  if (!daemon(index).is_running()) return -1;
  const std::optional<JoinReply>& join_reply =
      daemon(index).tree_node().parent_connection().join_reply();
  return join_reply ? static_cast<int>(join_reply->depth) + 1 : -1;
}

Digest Cluster::AddFileSet(MapPtr map) {
  Digest digest{};
  const std::uint64_t serial = file_sets_.size() + 1;
  const std::uint64_t mixed = serial * 0x9e3779b97f4a7c15;
  std::memcpy(digest.data(), &mixed, sizeof(mixed));
  file_sets_[ShortDigestOf(digest)] = {digest, std::move(map)};
  return digest;
}

const std::vector<int>& Cluster::ReportsIn(const Map& map) const {
  return report_versions_.at(map.cluster);
}

std::string Cluster::AddReports(std::vector<int> versions) {
  std::string name = std::to_string(report_versions_.size());
  report_versions_[name] = std::move(versions);
  return name;
}

void Cluster::Boot(int first, int end, Duration over) {
  for (int i = first; i < end; ++i) stage.After(stage.UpTo(over), [this, i] { daemon(i).Start(); });
}

void Cluster::WakeCandidates() {
  for (int i = 0; i < candidates_; ++i) daemon(i).Wake();
}

void Cluster::ToggleCable(int cable) {
  switches.Toggle(cable);
  WakeCandidates();
}

void Cluster::MoveMaster(int master_node) {
  switches.MoveMaster(master_node);
  WakeCandidates();
}

void Cluster::RequestDrain(int cable) {
  if (Daemon* coordinator = leader()) {
    coordinator->candidate()->RequestDrain(cable);
    coordinator->Wake();
  }
}

bool Cluster::IsLive(Daemon& daemon) {
  return daemon.is_running() && !network.host(daemon.index()).is_paused &&
         daemon.flaws.protocols.Overlap({});
}

std::string Cluster::Unsettled() {
  Daemon* coordinator = leader();
  const Entry& latest = etcd.latest();
  if (!coordinator || !coordinator->candidate()->is_idle()) return "no coordinator is idle";
  if (latest.map->fabric != switches.fabric()) return "the map is not of this fabric";
  const int master_node = switches.master().candidate;
  if (master_node >= 0 && IsLive(daemon(master_node))) {
    if (coordinator->index() != master_node) return "the master's node does not lead";
    if (coordinator->candidate()->machine().maps().is_provisional() || !switches.held() ||
        switches.held()->routing.routes != latest.map->routing.routes) {
      return "the switches' routes are not adopted";
    }
  }
  const std::vector<int>& reports = ReportsIn(*latest.map);
  std::size_t live = 0;
  for (Daemon& node : daemons_) {
    if (!IsLive(node)) continue;
    ++live;
    const bool is_behind = !node.IsAt(epoch()) && !node.flaws.has_full_disk;
    if (is_behind || !node.tree_node().has_coordinator() ||
        reports[node.index()] != node.report_version()) {
      return fmt::format("node {} is at epoch {} of {}, or not in the map: {} {}", node.index(),
                         Raw(node.epoch()), Raw(epoch()),
                         node.tree_node().parent_connection().last_error(),
                         node.tree_node().last_error().ToString());
    }
  }
  const std::vector<Member> members = coordinator->tree_node().Members(stage.now());
  if (members.size() != live) return fmt::format("{} members of {}", members.size(), live);
  for (const Member& member : members) {
    if (!member.node_report) return "a member has no report";
    const NodeReport node_report = NodeReport::From(member.node_report);
    Daemon& node = daemon(node_report.node);
    if (!IsLive(node) || member.id != node.id() || node_report.version != node.report_version() ||
        (member.active != node.epoch() && !node.flaws.has_full_disk)) {
      return fmt::format("the report of node {} is stale", node_report.node);
    }
  }
  return "";
}

Duration Cluster::Settle(Duration limit, Duration step) {
  const Instant start = stage.now();
  for (std::string why; stage.violation().empty() && !(why = Unsettled()).empty();) {
    stage.Require(stage.now() - start < limit, ("no convergence: " + why).c_str(), -1);
    stage.Run(step);
  }
  return stage.now() - start;
}

}  // namespace mapperd::test
