// A whole cluster around one ibsim: etcd, candidates, OpenSMs and agents, all real. For tests and
// benchmarks. Use it from one thread. Whatever goes wrong throws, with the ends of the logs.
#pragma once

#include <deque>

#include "tools/sim/cluster_node.h"
#include "tools/sim/etcd.h"
#include "tools/sim/network.h"

namespace mapperd::test {

struct ClusterOptions {
  int etcd_members = 3;  // With none, the one candidate keeps the maps in SQLite.
  int candidates = 3;    // "head1" and up. Each uses one of ibsim's ten client slots.
  int opensms = 1;       // On the first candidates' nodes. The first has the highest priority.
  int agents = 0;        // "agent1" and up, on the fabric's first hosts.
  std::string agent_name = "agent";
  std::vector<Guid> agent_adapters;  // In place of the first hosts.
  // Each node and each etcd member ("etcd1" and up) gets a network namespace. Otherwise all are on
  // loopback, which needs no root.
  bool namespaces = false;
  std::string settings = "mode = 'route'\nhold_down = '300ms'\n";  // For every node.
  std::string opensm_config = kWithPlugin;
  std::vector<std::string> etcd_flags;
  std::string name = "test";
  std::filesystem::path build = Product("");  // Where the daemon and the plug-in come from.
  Network* neighbour = nullptr;  // With namespaces: share this other cluster's Ethernet.
};

// `fabric` with `offset` added to every GUID. Generated fabrics all have the same GUIDs, and two
// clusters on such fabrics would seem to share one.
Fabric WithOtherGuids(const Fabric& fabric, std::uint64_t offset);

class Cluster {
 public:
  // Starts only the simulator.
  Cluster(Fabric fabric, ClusterOptions options);

  const Fabric& fabric() const { return site_.fabric(); }  // As it was given.
  Simulator& simulator() { return site_.simulator(); }
  FabricModel& model() { return site_.model(); }
  Credentials& credentials() { return credentials_; }
  Network& network() { return network_.value(); }
  Etcd& etcd() { return *etcd_; }
  std::filesystem::path etcd_dir() const { return scratch_ / "etcd"; }
  OpenSm& opensm(std::size_t index = 0) { return *opensms_.at(index); }
  Tap& opensm_tap() { return site_.opensm_tap(); }  // One for all OpenSMs.

  std::deque<ClusterNode>& nodes() { return nodes_; }  // The candidates, and then the agents.
  ClusterNode& candidate(std::size_t index) { return nodes_.at(index); }
  ClusterNode& agent(std::size_t index) { return nodes_.at(options_.candidates + index); }
  std::vector<ClusterNode*> agents();

  // Lists `peer` in the settings of the candidates that start from now on. Both sides must do so.
  void ListPeer(Cluster& peer);
  // Starts a new etcd with no data, and names it in the settings of nodes that start from now on.
  void StartEtcd(int members);
  OpenSm& StartOpenSm(std::size_t index);  // Restarts it, with its cache, if it is running.
  // Starts everything, and waits until it has converged.
  Map BringUp();

  // The WaitFor methods throw an error that names `what` if the deadline passes.
  void WaitFor(std::string_view what, const std::function<bool()>& condition);
  SiteStatus WaitForStatus(ClusterNode& node, std::string_view what,
                           const std::function<bool(const SiteStatus&)>& condition);
  // Waits until a running candidate other than `except` is the coordinator.
  ClusterNode& WaitForCoordinator(const ClusterNode* except = nullptr);
  // Waits until there is one coordinator, its installed map meets `condition`, and every running
  // node is in its agent tree and serves that map.
  Map WaitForMap(std::string_view what, const std::function<bool(const Map&)>& condition);
  // WaitForMap, for a map that IsSettled and has the report of every running node on the fabric.
  Map Converge(const Fabric& expected);

  std::size_t EntriesDifferingFrom(const Map& map) { return site_.EntriesDifferingFrom(map); }
  void Meddle(const std::string& verb, Guid node, const std::vector<std::string>& arguments) {
    site_.Meddle(verb, node, arguments);
  }
  std::string Describe();  // The state of each node, and the ends of the logs that matter.

 private:
  void AddNode(const std::string& name, Guid adapter, bool is_candidate);
  void ShareAddresses();
  std::vector<ClusterNode*> Coordinators();

  const ClusterOptions options_;
  ScratchDir scratch_;
  Site site_;
  Credentials credentials_;
  std::filesystem::path agents_credential_;
  std::optional<Network> network_;
  std::vector<ReservedPort> ports_;
  std::vector<EtcdOptions::Member> etcd_hosts_;
  std::unique_ptr<Etcd> etcd_;
  std::vector<std::unique_ptr<OpenSm>> opensms_;
  std::deque<ClusterNode> nodes_;
};

}  // namespace mapperd::test
