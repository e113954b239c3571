// The first byte of an input says what the rest is. This file adds the sizes, compression and
// checksums that a mutation would break, so that mutated inputs reach the decoders.
#include <xxhash.h>

#include <cstring>

#include "common/codec/codec.h"
#include "common/codec/envelope.h"
#include "core/fabric/generate.h"
#include "core/fabric/path_rules.h"
#include "core/fabric/pruning.h"
#include "google/protobuf/stubs/logging.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/node_files.h"
#include "tools/sim/maps.h"

namespace mapperd::fuzz {
namespace {

enum Form : char {
  kMessages = 'M',   // The messages of a saved map, one in each piece.
  kFrame = 'Z',      // A saved map, whose header gets the size and the checksum of its frame.
  kNodeFiles = 'N',  // As NodeFilesOf() gives them.
  // Anything else is a saved map as it stands.
};

template <typename Number>
std::string BytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string FromMessages(std::string_view input) {
  std::string body;
  for (const std::string_view message : Pieces(input)) {
    body.append(BytesOf<std::uint32_t>(message.size())).append(message);
  }
  return WrapInEnvelope(codec::Content::kMap, body);
}

// The body of a saved map is its difference from an empty map.
std::string MessagesOf(const Map& map) {
  const BareDelta delta = CheckAndEncodeBareDelta({}, map).value();
  const std::string body = delta.nodes + delta.columns;
  std::vector<std::string> messages;
  for (std::size_t at = 0; at < body.size();) {
    std::uint32_t size = 0;
    std::memcpy(&size, &body[at], sizeof(size));
    messages.push_back(body.substr(at + sizeof(size), size));
    at += sizeof(size) + size;
  }
  return Joined(messages);
}

std::string Resealed(std::string_view saved) {
  constexpr std::size_t kSizeAt = 16, kFrameAt = 32;
  const std::string_view frame = saved.substr(std::min(kFrameAt, saved.size()));
  return std::string(saved.substr(0, kSizeAt)) + BytesOf<std::uint64_t>(frame.size()) +
         BytesOf(XXH3_64bits(frame.data(), frame.size())) + std::string(frame);
}

bool ReadSaved(std::string_view bytes) {
  const absl::StatusOr<Map> map = DecodeMap(bytes);
  if (!Accepted(map.status())) return false;
  const absl::StatusOr<std::string> saved = CheckAndEncodeMap(*map);
  const absl::StatusOr<Map> again = saved.ok() ? DecodeMap(*saved) : saved.status();
  Require(again.ok() && *again == *map, "a map is saved again: " + again.status().ToString());
  Exercise(map->fabric, map->routing.routes);
  const std::vector<std::string> files = NodeFilesOf(*map, *map);
  Require(ReadNodeFiles(std::vector<std::string_view>(files.begin(), files.end()), &*map),
          "a compiled map opens");
  return true;
}

bool Run(std::string_view input) {
  const google::protobuf::LogSilencer quiet;  // protobuf would log each string that is not UTF-8.
  if (input.starts_with(kMessages)) return ReadSaved(FromMessages(input.substr(1)));
  if (input.starts_with(kFrame)) return ReadSaved(Resealed(input.substr(1)));
  if (input.starts_with(kNodeFiles)) return ReadNodeFiles(Pieces(input.substr(1)));
  return ReadSaved(input);
}

// After a fault, and with something in every field and section.
Map Eventful(const Map& first) {
  const Guid gone = test::FirstAdapter(first.fabric);
  const Guid some_switch = first.fabric.switches().back();
  Map map = test::NextMap(first, WithoutNodes(first.fabric, {&gone, 1}));
  const Host host = HostsOf(map.fabric).back();
  HostReport report = *test::ReportOf(host, 7);
  report.name += ".example.org";
  report.ports[0].pci_address = "0000:3b:00.0";
  report.ports[0].keys = {PKey{0xffff}, PKey{0x0001}};
  const Fabric reported =
      WithReports(map.fabric, std::array{std::make_shared<const HostReport>(report)}).value();
  PathRules rules{.manager = host.ports[0]->guid,
                  .subnet_prefix = 0xfe80ULL << 48,
                  .service_levels = {{PKey{0x7fff}, 1}}};
  for (const EndPort& end : reported.end_ports()) {
    if (end.guid != rules.manager) rules.members[{PKey{0xffff}, PKey{0x8001}}].push_back(end.guid);
  }
  map.fabric = Fabric({reported.nodes().begin(), reported.nodes().end()},
                      {{rules.manager, SubnetManager::State::kMaster, 1}});
  map.paths.rules = std::make_shared<const PathRules>(std::move(rules));
  map.routing.routes = Apply(map.routing.routes, {{{.column = 1, .row = 0}}});
  map.routing.routes.unread = {some_switch};
  map.policy = {.drained_links = {{some_switch, PortNum{1}}}, .drained_nodes = {gone}};
  map.holds = {{{some_switch, PortNum{2}}, 1}};
  return map;
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const Fabric& fabric : {RandomFabric(1, 1, 2), RandomFabric(2, 3, 2), FatTree2(4)}) {
    const Map first = test::FirstMap(fabric);
    const Map map = Eventful(first);
    seeds.push_back(char{kMessages} + MessagesOf(first));
    seeds.push_back(char{kMessages} + MessagesOf(map));
    seeds.push_back(char{kNodeFiles} + Joined(NodeFilesOf(first, map)));
  }
  const std::string saved = EncodeMap(test::FirstMap(RandomFabric(3, 2, 2)));
  seeds.push_back(saved);
  seeds.push_back(char{kFrame} + saved);
  return seeds;
}

}  // namespace

const Target kMapFiles = {Run, Seeds};

}  // namespace mapperd::fuzz
