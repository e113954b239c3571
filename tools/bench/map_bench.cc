// What a change costs to encode, commit, compile and stage on ft3-11664. The files lie under
// $TMPDIR: give it the state folder's disk for Commit, and a tmpfs for Stage.
#include <benchmark/benchmark.h>
#include <fcntl.h>

#include <unistd.h>

#include "common/base/files.h"
#include "common/codec/codec.h"
#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "core/fabric/generate.h"
#include "core/fabric/hosts.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/routing/repair.h"
#include "mapclient.h"
#include "mapperd/store/store.h"
#include "tools/sim/files.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

enum class Fault { kNone, kCut, kReboot, kSwitch, kIncarnation };

// An agent reports for every host.
Fabric AllReported(const Fabric& fabric) {
  std::vector<std::shared_ptr<const HostReport>> reports;
  std::mt19937_64 random(1);
  for (const Host& host : HostsOf(fabric)) reports.push_back(ReportOf(host, random()));
  return WithReports(fabric, reports).value();
}

const Map& IntactMap() {
  static const Map map = FirstMap(AllReported(Generate("ft3-11664").value()));
  return map;
}

Map After(Fault fault) {
  if (fault == Fault::kNone) return IntactMap();
  const Fabric& fabric = IntactMap().fabric;
  if (fault == Fault::kIncarnation) {
    const std::array reports = {ReportOf(HostsOf(fabric)[0], 0x9e3779b97f4a7c15)};
    return NextMap(IntactMap(), WithReports(fabric, reports).value());
  }
  const Guid host = FirstAdapter(fabric);
  const PortId uplink{fabric.Find(host)->ports[1].peer->node, PortNum{36}};
  const Guid gone = fault == Fault::kReboot ? host : fabric.Find(uplink)->peer->node;
  Map next = NextMap(IntactMap(), fault == Fault::kCut ? WithoutLinks(fabric, {&uplink, 1})
                                                       : WithoutNodes(fabric, {&gone, 1}));
  next.routing = Repair(IntactMap(), next);
  return next;
}

const MapImage& IntactImage() {
  static const std::shared_ptr<const MapImage> image = CompileMap(nullptr, IntactMap()).value();
  return *image;
}

// A node that holds the whole fabric's map file set.
struct Agent {
  Agent() { Take(IntactImage()); }
  bool Take(const MapImage& image) const {
    const auto staged =
        file_store->Stage(file_store->active().get(), image.patch(), image.digest());
    return staged.ok() && file_store->Activate(*staged, {.cluster = "alpha"}).ok();
  }

  const ScratchDir scratch;
  const std::unique_ptr<MapFileStore> file_store = MapFileStore::Open(scratch.path(), {});
};

void Require(bool ok, benchmark::State& state) {
  if (!ok) state.SkipWithError("the call failed");
}

void Encode(benchmark::State& state) {
  const Map& map = IntactMap();
  for (auto _ : state) state.counters["bytes"] = EncodeMap(map).size();
}

void Decode(benchmark::State& state) {
  const std::string bytes = EncodeMap(IntactMap());
  for (auto _ : state) Require(DecodeMap(bytes).ok(), state);
}

void Delta(benchmark::State& state, Fault fault) {
  const Map next = After(fault);
  for (auto _ : state) state.counters["bytes"] = EncodeDelta(IntactMap(), next).size();
  state.counters["entries"] = Difference(IntactMap().routing.routes, next.routing.routes).size();
}

void Apply(benchmark::State& state, Fault fault) {
  const std::string delta = EncodeDelta(IntactMap(), After(fault));
  for (auto _ : state) Require(ApplyDelta(IntactMap(), delta).ok(), state);
}

// The fault and its end, in turn.
void Commit(benchmark::State& state, Fault fault) {
  const ScratchDir scratch;
  const auto store = OpenSqliteStore(scratch.path()).value();
  Map previous = IntactMap(), next = After(fault);
  Require(store->Commit({}, previous, RecordOf(previous)).ok(), state);
  for (auto _ : state) {
    next.epoch = Epoch{Raw(previous.epoch) + 1};
    Require(store->Commit(previous, next, RecordOf(next)).ok(), state);
    std::swap(previous, next);
  }
}

// The least that a durable commit can cost on the same disk.
void BareSync(benchmark::State& state) {
  const ScratchDir scratch;
  const Descriptor file(creat((scratch / "log").c_str(), 0600));
  const std::string page(4096, 'x');
  for (auto _ : state) {
    Require(write(file.get(), page.data(), page.size()) > 0 && fdatasync(file.get()) == 0, state);
  }
}

void PrintAfter(benchmark::State& state, Fault fault) {
  const Map next = After(fault);
  const MapImage& last = IntactImage();
  for (auto _ : state) state.counters["bytes"] = CompileMap(&last, next).value()->patch().size();
}

// With a nodes file near its limit: a third of the hosts have rebooted since the base was compiled.
void PrintAfterDrift(benchmark::State& state) {
  std::vector<std::shared_ptr<const HostReport>> reports;
  std::mt19937_64 random(2);
  for (const Host& host : HostsOf(IntactMap().fabric)) reports.push_back(ReportOf(host, random()));
  reports.resize(reports.size() / 3);
  const Map drifted = NextMap(IntactMap(), WithReports(IntactMap().fabric, reports).value());
  const Map next = NextMap(drifted, Present(After(Fault::kReboot).fabric));
  const auto last = CompileMap(&IntactImage(), drifted).value();
  for (auto _ : state)
    state.counters["bytes"] = CompileMap(last.get(), next).value()->patch().size();
}

// One more column than the tables file has, so that it is replaced.
void StageNewHost(benchmark::State& state) {
  const Guid host = FirstAdapter(IntactMap().fabric);
  Map fewer = IntactMap();
  fewer.fabric = Remember(fewer.fabric, WithoutNodes(fewer.fabric, {&host, 1}), {}, {});
  fewer.routing = {Align(fewer.routing.routes, fewer.fabric)};
  const Map all{.fabric = IntactMap().fabric, .routing = {IntactMap().routing.routes}};
  const auto first = CompileMap(nullptr, fewer).value();
  const auto next = CompileMap(first.get(), all).value();
  const Agent agent;
  const auto base = agent.file_store->Stage(nullptr, first->patch(), first->digest()).value();
  for (auto _ : state) {
    Require(agent.file_store->Stage(base.get(), next->patch(), next->digest()).ok(), state);
  }
  state.counters["bytes"] = next->patch().size();
}

void PrintFirst(benchmark::State& state) {
  const Map& map = IntactMap();
  for (auto _ : state) state.counters["bytes"] = CompileMap(nullptr, map).value()->patch().size();
}

// The fault and its end in turn, each staged and activated.
void Stage(benchmark::State& state, Fault fault) {
  const Agent agent;
  auto back = CompileMap(&IntactImage(), After(fault)).value();
  auto next = CompileMap(back.get(), IntactMap()).value();
  Require(agent.Take(*back), state);
  back = CompileMap(next.get(), After(fault)).value();
  for (auto _ : state) {
    Require(agent.Take(*next), state);
    std::swap(next, back);
  }
}

void StageWhole(benchmark::State& state) {
  IntactImage();
  for (auto _ : state) Require(Agent().file_store->active() != nullptr, state);
}

void Relabel(benchmark::State& state) {
  const Agent agent;
  const RootMetadata metadata{.cluster = "alpha", .proof = std::string(1000, 'x')};
  for (auto _ : state)
    Require(agent.file_store->Activate(agent.file_store->active(), metadata).ok(), state);
}

// The cost of sending the whole map to a child that has none.
void ServeWhole(benchmark::State& state) {
  const Agent agent;
  for (auto _ : state)
    state.counters["bytes"] = agent.file_store->active()->FullPatch().value().size();
}

void ReadMap(benchmark::State& state) {
  const Agent agent;
  for (auto _ : state) Require(agent.file_store->active()->ReadMap().ok(), state);
}

void FindPort(benchmark::State& state) {
  const Agent agent;
  const Guid port = IntactMap().fabric.end_ports().back().guid;
  for (auto _ : state) Require(agent.file_store->active()->FindPort(port).has_value(), state);
}

void Hops(benchmark::State& state, Fault fault) {
  const Agent agent;
  mapc_snapshot* map = nullptr;
  Require(agent.Take(*CompileMap(&IntactImage(), After(fault)).value()) &&
              mapc_snapshot_open(agent.scratch.path().c_str(), &map) == MAPC_OK,
          state);
  const std::span<const EndPort> ends = IntactMap().fabric.end_ports();
  std::size_t peer = 0;
  for (auto _ : state) {
    std::uint32_t hops = 0;
    peer = (peer + 7919) % ends.size();
    const mapc_status status =
        mapc_snapshot_hops(map, Raw(ends.back().guid), Raw(ends[peer].guid), &hops);
    Require(status == MAPC_OK || ends[peer].role != EndPort::Role::kHost, state);
  }
  mapc_snapshot_close(map);
}

BENCHMARK(Encode);
BENCHMARK(Decode);
BENCHMARK_CAPTURE(Delta, cut, Fault::kCut);
BENCHMARK_CAPTURE(Delta, reboot, Fault::kReboot);
BENCHMARK_CAPTURE(Delta, switch, Fault::kSwitch);
BENCHMARK_CAPTURE(Apply, cut, Fault::kCut);
BENCHMARK_CAPTURE(Commit, cut, Fault::kCut);
BENCHMARK(BareSync);
BENCHMARK_CAPTURE(PrintAfter, cut, Fault::kCut);
BENCHMARK_CAPTURE(PrintAfter, reboot, Fault::kReboot);
BENCHMARK_CAPTURE(PrintAfter, switch, Fault::kSwitch);
BENCHMARK_CAPTURE(PrintAfter, incarnation, Fault::kIncarnation);
BENCHMARK(PrintAfterDrift);
BENCHMARK_CAPTURE(Stage, cut, Fault::kCut);
BENCHMARK_CAPTURE(Stage, reboot, Fault::kReboot);
BENCHMARK_CAPTURE(Stage, switch, Fault::kSwitch);
BENCHMARK(PrintFirst);
BENCHMARK(StageNewHost);
BENCHMARK(StageWhole);
BENCHMARK(Relabel);
BENCHMARK(ServeWhole);
BENCHMARK(ReadMap);
BENCHMARK(FindPort);

BENCHMARK_CAPTURE(Hops, whole, Fault::kNone);
BENCHMARK_CAPTURE(Hops, cut, Fault::kCut);
BENCHMARK_CAPTURE(Hops, switch, Fault::kSwitch);

}  // namespace
}  // namespace mapperd::test
