// What a remote reader pays on ft3-11664, with an agent on every host: the bytes of each kind of
// epoch, and the time of a first fetch. Both ends are in this process. The peer is to read and hash
// the same files from the run folder.
#include <algorithm>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/mapfile/file_image.h"
#include "common/rpc/connections.h"
#include "core/fabric/generate.h"
#include "fmt/core.h"
#include "mapclient.h"
#include "tools/bench/publisher.h"
#include "tools/sim/credentials.h"
#include "tools/sim/faults.h"
#include "tools/sim/maps.h"

namespace mapperd::test {
namespace {

double MedianMilliseconds(const std::function<void()>& work) {
  std::array<double, 5> times{};
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    work();
    time = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void TimeAFetch(Publisher& publisher) {
  const ScratchDir scratch;
  const std::filesystem::path credential = Credentials(scratch.path()).Agent();
  const auto keyring = OpenKeyring(credential);
  const auto links = Connections::Start("127.0.0.1:0", *keyring,
                                        {.now = [] { return std::nullopt; },
                                         .streams = publisher.source().streams()})
                         .value();
  const std::string address = fmt::format("127.0.0.1:{}", links->port());
  const double fetch = MedianMilliseconds([&] {
    mapc_snapshot* snapshot = nullptr;
    const mapc_status status =
        mapc_snapshot_open_remote(address.c_str(), credential.c_str(), -1, &snapshot);
    if (status != MAPC_OK) throw std::runtime_error(mapc_status_text(status));
    mapc_snapshot_close(snapshot);
  });
  const double peer = MedianMilliseconds([&] {
    for (const auto& file : std::filesystem::directory_iterator(publisher.run_dir())) {
      const std::filesystem::path kind = file.path().stem().extension();
      if (kind != ".hosts" && kind != ".states" && kind != ".tables" && kind != ".overlay")
        continue;
      mapfile::Sha256(ReadFile(file, mapfile::kMaxFileBytes).value());
    }
  });
  fmt::print(
      "A fetch over TLS takes {:.0f} ms, {:.1f} times as long as reading and hashing the files\n",
      fetch, fetch / peer);
}

void Measure() {
  const Fabric bare = Generate("ft3-11664").value();
  std::vector<std::shared_ptr<const HostReport>> reports;
  for (const Host& host : HostsOf(bare)) reports.push_back(ReportOf(host, reports.size() + 1));
  const Fabric whole = WithReports(bare, reports).value();
  Publisher publisher;
  Map map = FirstMap(whole);
  publisher.Publish(map);
  TimeAFetch(publisher);

  const auto stream = publisher.source().streams().at(MapSource::kPath)("", [] {}).value();
  const auto show = [&](const char* what) {
    std::size_t bytes = 0;
    for (const std::string& piece : Drain(*stream)) bytes += piece.size();
    fmt::print("{:>10} bytes: {}\n", bytes, what);
  };
  const auto change = [&](const char* what, const Fabric& seen) {
    const Epoch epoch = map.epoch;
    map = Repaired(map, seen);
    map.epoch = Epoch{Raw(epoch) + 1};
    publisher.Publish(map);
    show(what);
  };
  show("the first map");
  Faults faults(whole, 1);
  const std::vector<PortId> cables = SwitchCables(whole);
  change("a host goes down", faults.Add(FirstAdapter(whole)));
  change("a cable fails", faults.Add(cables.back()));
  change("another cable fails", faults.Add(cables.front()));
  change("a spine fails", faults.Add(NodeCalled(whole, "spine100").guid));
}

}  // namespace
}  // namespace mapperd::test

int main() { mapperd::test::Measure(); }
