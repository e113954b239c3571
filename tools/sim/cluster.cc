#include "tools/sim/cluster.h"

#include <thread>

#include "common/config/settings.h"
#include "core/fabric/host_report.h"
#include "core/fabric/paths.h"
#include "fmt/format.h"
#include "fmt/ranges.h"

namespace mapperd::test {
namespace {

// Asking a daemon costs both sides a connection, so it is not done as often as WaitUntil would.
constexpr std::chrono::milliseconds kPause{20};

std::vector<Guid> HostAdapters(const Fabric& fabric) {
  std::vector<Guid> adapters;
  for (const EndPort* end : HostsInLeafOrder(fabric)) {
    if (end->id.port == PortNum{1}) adapters.push_back(end->id.node);
  }
  return adapters;
}

}  // namespace

Fabric WithOtherGuids(const Fabric& fabric, std::uint64_t offset) {
  const auto shift = [&](Guid& guid) { guid = guid == Guid{} ? guid : Guid{Raw(guid) + offset}; };
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (Node& node : nodes) {
    shift(node.guid);
    shift(node.system_image);
    for (Port& port : node.ports) {
      shift(port.guid);
      if (port.peer) shift(port.peer->node);
    }
  }
  return Fabric(std::move(nodes));
}

Cluster::Cluster(Fabric fabric, ClusterOptions options)
    : options_(std::move(options)),
      site_(std::move(fabric)),
      credentials_(scratch_.path(), options_.name),
      agents_credential_(credentials_.Agent()),
      opensms_(options_.opensms) {
  if (options_.namespaces) network_.emplace(options_.neighbour);
  // LD_PRELOAD cannot name a path with a space, so candidates find this in their working folder.
  std::filesystem::create_symlink(Built("test-bin/libmapperd-network.so"),
                                  simulator().directory() / "network.so");
  // The first candidate is on the site's head, and the others are spread over the leaves.
  std::vector<Guid> hosts = HostAdapters(site_.fabric());
  const std::size_t stride = hosts.size() / options_.candidates;
  for (int i = 0; i < options_.candidates; ++i) {
    const Guid adapter = hosts.at(hosts.size() - 1 - i * (stride - 1));
    std::erase(hosts, adapter);
    AddNode(fmt::format("head{}", i + 1), adapter, true);
  }
  if (!options_.agent_adapters.empty()) hosts = options_.agent_adapters;
  for (int i = 0; i < options_.agents; ++i) {
    AddNode(fmt::format("{}{}", options_.agent_name, i + 1), hosts.at(i), false);
  }
  ShareAddresses();
}

void Cluster::AddNode(const std::string& name, Guid adapter, bool is_candidate) {
  ClusterNode::Setup setup{
      .name = name,
      .program = options_.build / "bin/mapperd",
      .adapter = adapter,
      .port_guid = Guid{Raw(adapter) + 1},  // As ibsim has it.
      .credential = is_candidate ? credentials_.Candidate(name) : agents_credential_,
      .state_dir = scratch_ / name / "state",
      .cluster = options_.name,
      .settings = options_.settings,
      .simulator = is_candidate ? &simulator() : nullptr};
  if (network_) {
    Network::Host host = network_->Add(name);
    setup.host = std::move(host.address);
    setup.port = kDefaultPort;
    setup.prefix = std::move(host.prefix);
  } else {
    setup.port = ports_.emplace_back().number();
  }
  if (is_candidate && network_) setup.environment["LD_PRELOAD"] = "./network.so";
  nodes_.emplace_back(scratch_ / name, std::move(setup));
}

void Cluster::ShareAddresses() {
  std::vector<std::string> candidates(options_.candidates);
  for (std::size_t i = 0; i < candidates.size(); ++i) candidates[i] = candidate(i).address();
  for (ClusterNode& node : nodes_) {
    node.setup().candidates = candidates;
    if (etcd_ && node.setup().simulator) node.setup().etcd = etcd_->addresses();
  }
}

std::vector<ClusterNode*> Cluster::agents() {
  std::vector<ClusterNode*> all(options_.agents);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = &agent(i);
  return all;
}

void Cluster::ListPeer(Cluster& peer) {
  const std::string lines =
      fmt::format("\npeers.{0}.candidates = {1}\npeers.{0}.authority = '{2}'\n", peer.options_.name,
                  peer.candidate(0).setup().candidates, peer.credentials_.ForPeers().string());
  for (int i = 0; i < options_.candidates; ++i) candidate(i).setup().settings += lines;
}

void Cluster::StartEtcd(int members) {
  etcd_.reset();
  for (int i = 0; i < members; ++i) {
    std::filesystem::remove_all(etcd_dir() / fmt::format("etcd{}", i));
  }
  while (std::ssize(etcd_hosts_) < members) {
    const Network::Host host =
        network_ ? network_->Add(fmt::format("etcd{}", etcd_hosts_.size() + 1)) : Network::Host();
    etcd_hosts_.push_back({host.address, host.prefix});
  }
  etcd_ = Must(
      Etcd::Start(etcd_dir(), credentials_,
                  {{etcd_hosts_.begin(), etcd_hosts_.begin() + members}, options_.etcd_flags}));
  ShareAddresses();
}

// An OpenSM uses no IP, so it can stay in the simulator's namespace.
OpenSm& Cluster::StartOpenSm(std::size_t index) {
  OpenSmOptions options =
      site_.OpenSmOptionsFor(fmt::format("sm_priority {}\n{}", 9 - index, options_.opensm_config));
  options.library_path = options_.build / "lib";
  options.environment["MAPPERD_RUN_DIR"] = candidate(index).run_dir();
  std::unique_ptr<OpenSm>& opensm = opensms_.at(index);
  if (opensm) {
    Must(opensm->Restart(std::move(options)));
  } else {
    opensm = Must(OpenSm::Start(simulator(), candidate(index).adapter(), std::move(options)));
  }
  return *opensm;
}

Map Cluster::BringUp() {
  if (options_.etcd_members > 0) StartEtcd(options_.etcd_members);
  for (ClusterNode& node : nodes_) node.Start();
  for (std::size_t i = 0; i < opensms_.size(); ++i) {
    OpenSm& opensm = StartOpenSm(i);
    Must(i == 0 ? opensm.WaitForSubnetUp(1, 5 * kDeadline) : opensm.WaitForLog("STANDBY"));
  }
  WaitForMap("every OpenSM to be in the map", [&](const Map& map) {
    return std::ranges::count(map.fabric.managers(), SubnetManager::State::kStandby,
                              &SubnetManager::state) >= options_.opensms - 1;
  });
  return Converge(fabric());
}

void Cluster::WaitFor(std::string_view what, const std::function<bool()>& condition) {
  const auto holds = [&] {
    if (condition()) return true;
    for (ClusterNode& node : nodes_) {
      if (!node.is_running() || node.process().Running()) continue;
      throw std::runtime_error(fmt::format("{} ended with status {}:\n{}", node.name(),
                                           node.process().Stop(), EndOf(node.Log())));
    }
    std::this_thread::sleep_for(kPause);
    return false;
  };
  if (WaitUntil(holds)) return;
  throw std::runtime_error(fmt::format("waited in vain for {}\n{}", what, Describe()));
}

SiteStatus Cluster::WaitForStatus(ClusterNode& node, std::string_view what,
                                  const std::function<bool(const SiteStatus&)>& condition) {
  std::optional<SiteStatus> status;
  WaitFor(what, [&] { return (status = node.Status()) && condition(*status); });
  return *status;
}

std::vector<ClusterNode*> Cluster::Coordinators() {
  std::vector<ClusterNode*> leading;
  for (int i = 0; i < options_.candidates; ++i) {
    if (candidate(i).Status().value_or(SiteStatus()).is_coordinator) {
      leading.push_back(&candidate(i));
    }
  }
  return leading;
}

ClusterNode& Cluster::WaitForCoordinator(const ClusterNode* except) {
  std::vector<ClusterNode*> leading;
  WaitFor("a coordinator", [&] {
    leading = Coordinators();
    std::erase(leading, except);
    return leading.size() == 1;
  });
  return *leading[0];
}

Map Cluster::WaitForMap(std::string_view what, const std::function<bool(const Map&)>& condition) {
  const std::size_t awake = std::ranges::count_if(nodes_, &ClusterNode::is_running);
  Map map;
  bool holds = false;
  WaitFor(what, [&] {
    const std::vector<ClusterNode*> leading = Coordinators();
    if (leading.size() != 1) return false;
    const SiteStatus status = leading[0]->Status().value_or(SiteStatus());
    if (!status.installed || status.provisional || status.nodes < awake) return false;
    if (status.epoch != map.epoch) {
      map = Must(leading[0]->Reader().GetMap());
      holds = condition(map);
    }
    return holds && status.committed == map.epoch &&
           std::ranges::all_of(nodes_, [&](const ClusterNode& node) {
             return !node.is_running() || node.ServedEpoch() == map.epoch;
           });
  });
  return map;
}

Map Cluster::Converge(const Fabric& expected) {
  return WaitForMap("the cluster to converge", [&](const Map& map) {
    return IsSettled(map, expected) && std::ranges::all_of(nodes_, [&](const ClusterNode& node) {
             if (!node.is_running() || !expected.Find(node.adapter())) return true;
             const Node* adapter = map.fabric.Find(node.adapter());
             return adapter && adapter->reported.host &&
                    adapter->reported.host->name == node.name();
           });
  });
}

std::string Cluster::Describe() {
  std::string text;
  for (ClusterNode& node : nodes_) {
    const SiteStatus status = node.Status().value_or(SiteStatus{.problems = "no answer"});
    text +=
        fmt::format("{}: epoch {}, committed {}, installed {}, coordinator '{}', {} nodes; {} {}\n",
                    node.name(), Raw(node.ServedEpoch()), Raw(status.committed), status.installed,
                    status.coordinator, status.nodes, status.problems, status.notes);
  }
  for (int i = 0; i < options_.candidates; ++i) {
    text += fmt::format("--- {}\n{}", candidate(i).name(), EndOf(candidate(i).Log()));
  }
  for (std::size_t i = 0; i < opensms_.size(); ++i) {
    if (opensms_[i]) text += fmt::format("--- OpenSM {}\n{}", i + 1, EndOf(opensms_[i]->Log()));
  }
  return text;
}

}  // namespace mapperd::test
