#include "mapperd/status/metrics.h"

#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>

#include <map>

#include "common/base/mutex.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Seconds = std::chrono::duration<double>;

// The metrics of one scrape.
struct Page {
  MetricFamily& Add(const std::string& name, const char* help, MetricType type) {
    return families.emplace_back(MetricFamily{"mapperd_" + name, help, type});
  }
  void Gauge(const std::string& name, const char* help, double value,
             std::vector<ClientMetric::Label> labels = {}) {
    Add(name, help, MetricType::Gauge).metric = {{.label = std::move(labels), .gauge = {value}}};
  }
  void Counter(const std::string& name, const char* help, double value) {
    Add(name + "_total", help, MetricType::Counter).metric = {{.counter = {value}}};
  }
  // A time that is not known is left out, so that no alert takes it for 1970.
  void Timestamp(const std::string& name, const char* help, Time time) {
    if (time == Time{}) return;
    Gauge(name + "_timestamp_seconds", help, Seconds(time.time_since_epoch()).count());
  }

  std::vector<MetricFamily> families;
};

void AddStatus(const DaemonStatus& status, Page& page) {
  page.Gauge("info", "What this daemon is, in labels.", 1,
             {{"cluster", Printable(status.cluster)},
              {"coordinator", Printable(status.coordinator)},
              {"mode", std::string(ToString(status.mode))},
              {"role", status.role == Role::kAgent ? "agent" : "candidate"}});
  page.Gauge("leading", "1 if this daemon is the coordinator.", status.leading);
  page.Gauge("committed_epoch", "The newest epoch known to be committed.", Raw(status.committed));
  page.Gauge("active_epoch", "The epoch that this node's clients see.", Raw(status.active));
  page.Gauge("installed", "1 if the switches hold the committed epoch.", status.installed);
  page.Gauge("provisional", "1 if this daemon has installed uncommitted routes.",
             status.provisional);
  page.Gauge("problems", "Problems that mapctl status lists.", status.problems.size());
  page.Gauge("nodes", "Nodes in this node's subtree, itself included.", status.nodes);
  page.Gauge("nodes_behind", "Nodes in this subtree with an older epoch.", status.nodes_behind);
  page.Gauge("children", "This node's direct children in the agent tree.", status.children);
  page.Timestamp("confirmed", "When the fabric last answered as the map says.",
                 status.confirmed_at);
  page.Timestamp("credential_expiry", "When the credential expires.", status.credential_expires_at);
  page.Counter("probes_sent", "Probes sent into the fabric.", status.probes_sent);
  page.Counter("blocks_written", "Table blocks written.", status.blocks_written);
  page.Counter("blocks_mended", "Table blocks found to differ from the map.", status.blocks_mended);
}

// Every kind has a series even at zero, so that a graph or an alert sees a problem clear.
void AddProblems(const std::vector<Problem>& problems, Page& page) {
  std::map<std::pair<ProblemKind, Problem::Severity>, double> counts;
  for (const ProblemKindInfo& info : AllProblemKinds()) counts[{info.kind, info.severity}] = 0;
  for (const Problem& problem : problems) ++counts[{problem.kind, problem.severity}];
  MetricFamily& family =
      page.Add("problems_by_kind", "Problems of this kind and severity.", MetricType::Gauge);
  for (const auto& [key, count] : counts) {
    family.metric.push_back({.label = {{"kind", std::string(ToString(key.first))},
                                       {"severity", std::string(ToString(key.second))}},
                             .gauge = {count}});
  }
}

void AddHealth(const Health& health, Page& page) {
  page.Gauge("flapping_links", "Cables that failed more than once in the last hour.",
             health.flaps.size());
  page.Gauge("duplicate_guids", "Nodes that are left out since another has their GUID.",
             health.duplicates.size());
  page.Gauge("compared_ports", "Ports whose error counters have been read at least twice.",
             health.ports_compared);
  using enum Rise::Counter;
  static constexpr std::pair<Rise::Counter, const char*> kCounters[] = {
      {kSymbolErrors, "symbol_errors"},
      {kLinkErrorRecoveries, "link_error_recoveries"},
      {kReceiveErrors, "receive_errors"},
      {kLocalLinkIntegrityErrors, "local_link_integrity_errors"},
      {kExcessiveBufferOverruns, "excessive_buffer_overruns"},
      {kTransmitDiscards, "transmit_discards"},
      {kVl15Dropped, "vl15_dropped"}};
  MetricFamily& family = page.Add(
      "erring_ports", "Ports on which this counter rose in the last hour.", MetricType::Gauge);
  for (const auto& [counter, name] : kCounters) {
    const auto ports = std::ranges::count(health.rises, counter, &Rise::counter);
    family.metric.push_back({.label = {{"counter", name}}, .gauge = {static_cast<double>(ports)}});
  }
}

Page PageOf(const Map& map) {
  Page page;
  const FabricCounts counts = Count(map.fabric);
  page.Gauge("switches", "Switches that are present.", counts.switches);
  page.Gauge("adapters", "Channel adapters that are present.", counts.adapters);
  page.Gauge("links", "Cables that are up.", counts.links);
  page.Gauge("held_links", "Links in hold-down.", std::ranges::count(map.holds, true, &Hold::held));
  page.Gauge("drained_links", "Links that admins have drained.", map.policy.drained_links.size());
  page.Gauge("drained_nodes", "Drained switches and adapters.", map.policy.drained_nodes.size());
  page.Gauge("frozen", "1 if only repairs move routes.", map.policy.frozen);
  page.Timestamp("changed", "When the map last changed.", map.changed_at);
  return page;
}

// The sums over the records of all epochs that this daemon has seen completed.
class EpochTotals {
 public:
  void Add(const EpochRecord& record) {
    static const std::vector<double> kBuckets = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                                 0.25,  0.5,    1,     2.5,  5,     10,   30};
    ++epochs_;
    routes_.broken += record.routes.broken;
    routes_.moved += record.routes.moved;
    routes_.excess += record.routes.excess;
    paused_ += record.paused;
    waves_ += record.waves;
    objections_ += record.objections.size();
    // record.silent names only the first few nodes, so their number is computed.
    const std::size_t answered = record.acknowledged + record.objections.size();
    silent_ = record.asked - std::min<std::size_t>(record.asked, answered);
    for (const EpochRecord::Step& step : record.steps) {
      steps_.try_emplace(Printable(step.name()), kBuckets)
          .first->second.Observe(Seconds(step.took).count());
    }
  }

  void AddTo(Page& page) const {
    page.Counter("epochs", "Epochs that this daemon has seen completed.", epochs_);
    page.Counter("routes_broken", "Routes between hosts that a fault broke.", routes_.broken);
    page.Counter("routes_moved", "Routes between hosts that were moved.", routes_.moved);
    page.Counter("routes_excess", "Routes that were moved though not broken.", routes_.excess);
    page.Counter("entries_paused", "Entries of working routes blanked for a wave.", paused_);
    page.Counter("waves", "Waves of table writes.", waves_);
    page.Counter("objections", "Objections of nodes to proposed maps.", objections_);
    page.Gauge("silent_nodes", "Nodes that did not answer in the last round.", silent_);
    MetricFamily& family = page.Add("step_duration_seconds", "How long each step of an epoch took.",
                                    MetricType::Histogram);
    for (const auto& [name, histogram] : steps_) {
      family.metric.emplace_back(histogram.Collect()).label = {{"step", name}};
    }
  }

 private:
  std::uint64_t epochs_ = 0;
  Disturbance routes_;
  std::uint64_t paused_ = 0;
  std::uint64_t waves_ = 0;
  std::uint64_t objections_ = 0;
  std::uint64_t silent_ = 0;
  std::map<std::string, prometheus::Histogram> steps_;
};

}  // namespace

// Builds the page for each scrape, on one of the web server's threads.
struct Metrics::Collector : prometheus::Collectable {
  explicit Collector(const StatusRegistry& status_registry) : registry(status_registry) {}

  std::vector<MetricFamily> Collect() const override {
    const DaemonStatus status = registry.Read();
    const MutexLock lock(mutex);
    Page page = of_map;
    AddStatus(status, page);
    AddProblems(status.problems, page);
    if (status.health) AddHealth(*status.health, page);
    totals.AddTo(page);
    return std::move(page.families);
  }

  const StatusRegistry& registry;
  mutable Mutex mutex;
  Page of_map ABSL_GUARDED_BY(mutex);
  EpochTotals totals ABSL_GUARDED_BY(mutex);
};

absl::StatusOr<std::unique_ptr<Metrics>> Metrics::Start(const std::string& address,
                                                        const StatusRegistry& registry) {
  try {
    return std::unique_ptr<Metrics>(new Metrics(address, registry));
  } catch (const std::exception&) {  // The web server's exception does not give the cause.
    return absl::UnavailableError(fmt::format(
        "cannot serve metrics at {}: the port is taken or privileged, or the address is "
        "not this host's; correct the setting metrics",
        Printable(address)));
  }
}

// The timeout keeps a client that sends no request from holding a thread for long.
Metrics::Metrics(const std::string& address, const StatusRegistry& registry)
    : collector_(std::make_shared<Collector>(registry)),
      exposer_(std::make_unique<prometheus::Exposer>(std::vector<std::string>{
          "listening_ports", address, "num_threads", "2", "request_timeout_ms", "2000"})) {
  exposer_->RegisterCollectable(collector_);
}

Metrics::~Metrics() = default;

void Metrics::Count(const Map& map) {
  Page page = PageOf(map);
  const MutexLock lock(collector_->mutex);
  collector_->of_map = std::move(page);
}

void Metrics::Observe(const EpochRecord& record) {
  const MutexLock lock(collector_->mutex);
  collector_->totals.Add(record);
}

int Metrics::port() const { return exposer_->GetListeningPorts().front(); }

}  // namespace mapperd
