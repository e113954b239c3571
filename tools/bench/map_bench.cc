// What a change costs to encode, commit and publish on ft3-11664, and what a rank pays to read it.
// The files lie under $TMPDIR: give it the state folder's disk for Commit, and a tmpfs for Publish.
#include <benchmark/benchmark.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "mapclient.h"
#include "mapperd/fabric/changes.h"
#include "mapperd/fabric/generate.h"
#include "mapperd/host/files.h"
#include "mapperd/host/map_file.h"
#include "mapperd/routing/repair.h"
#include "mapperd/store/codec.h"
#include "mapperd/store/store.h"
#include "tests/support/files.h"
#include "tests/unit/store/maps.h"

namespace mapperd::test {
namespace {

enum class Fault { kCut, kReboot };

const Map& Whole() {
  static const Map map = FirstMap(Generate("ft3-11664").value());
  return map;
}

Map After(Fault fault) {
  const Fabric& fabric = Whole().fabric;
  const Guid host = FirstAdapter(fabric);
  const PortId uplink{fabric.Find(host)->ports[1].peer->node, PortNum{36}};
  Map next = NextMap(Whole(), fault == Fault::kCut ? WithoutLinks(fabric, {&uplink, 1})
                                                   : WithoutNodes(fabric, {&host, 1}));
  next.routing = Repair(Whole(), next);
  return next;
}

void Require(bool ok, benchmark::State& state) {
  if (!ok) state.SkipWithError("the call failed");
}

void Encode(benchmark::State& state) {
  const Map& map = Whole();
  for (auto _ : state) state.counters["bytes"] = EncodeMap(map).size();
}

void Decode(benchmark::State& state) {
  const std::string bytes = EncodeMap(Whole());
  for (auto _ : state) Require(DecodeMap(bytes).ok(), state);
}

void Delta(benchmark::State& state, Fault fault) {
  const Map next = After(fault);
  for (auto _ : state) state.counters["bytes"] = EncodeDelta(Whole(), next).size();
  state.counters["entries"] = Difference(Whole().routing.routes, next.routing.routes).size();
}

void Apply(benchmark::State& state, Fault fault) {
  const std::string delta = EncodeDelta(Whole(), After(fault));
  for (auto _ : state) Require(ApplyDelta(Whole(), delta).ok(), state);
}

// The fault and its end, in turn.
void Commit(benchmark::State& state, Fault fault) {
  const ScratchDir scratch;
  const auto store = OpenSqliteStore(scratch.path()).value();
  Map previous = Whole(), next = After(fault);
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

void Publish(benchmark::State& state, Fault fault) {
  const ScratchDir scratch;
  MapFileWriter writer(scratch.path());
  Map previous = Whole(), next = After(fault);
  Require(writer.Publish(previous).ok(), state);
  for (auto _ : state) {
    Require(writer.Publish(next).ok(), state);
    std::swap(previous, next);
  }
}

long PageFaults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

void OpenAndFind(benchmark::State& state) {
  const ScratchDir scratch;
  Require(MapFileWriter(scratch.path()).Publish(Whole()).ok(), state);
  const long faults = PageFaults();
  for (auto _ : state) {
    mapc_snapshot* map = nullptr;
    std::uint32_t host = 0;
    mapc_port port;
    Require(mapc_snapshot_open(scratch.path().c_str(), &map) == MAPC_OK &&
                mapc_snapshot_find_name(map, "node10000", &host) == MAPC_OK &&
                mapc_snapshot_port(map, host, 0, &port, sizeof(port)) == MAPC_OK,
            state);
    mapc_snapshot_close(map);
  }
  state.counters["faults"] = {double(PageFaults() - faults), benchmark::Counter::kAvgIterations};
}

void Hops(benchmark::State& state) {
  const ScratchDir scratch;
  mapc_snapshot* map = nullptr;
  Require(MapFileWriter(scratch.path()).Publish(Whole()).ok() &&
              mapc_snapshot_open(scratch.path().c_str(), &map) == MAPC_OK,
          state);
  const std::span<const EndPort> ends = Whole().fabric.end_ports();
  std::size_t peer = 0;
  for (auto _ : state) {
    std::uint32_t hops = 0;
    peer = (peer + 7919) % ends.size();
    Require(mapc_snapshot_hops(map, Raw(ends.back().guid), Raw(ends[peer].guid), &hops) == MAPC_OK,
            state);
  }
  mapc_snapshot_close(map);
}

BENCHMARK(Encode);
BENCHMARK(Decode);
BENCHMARK_CAPTURE(Delta, cut, Fault::kCut);
BENCHMARK_CAPTURE(Delta, reboot, Fault::kReboot);
BENCHMARK_CAPTURE(Apply, cut, Fault::kCut);
BENCHMARK_CAPTURE(Commit, cut, Fault::kCut);
BENCHMARK(BareSync);
BENCHMARK_CAPTURE(Publish, cut, Fault::kCut);
BENCHMARK_CAPTURE(Publish, reboot, Fault::kReboot);
BENCHMARK(OpenAndFind);
BENCHMARK(Hops);

}  // namespace
}  // namespace mapperd::test
