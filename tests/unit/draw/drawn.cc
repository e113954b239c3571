#include "tests/unit/draw/drawn.h"

#include <google/protobuf/util/json_util.h>

#include "absl/strings/str_split.h"
#include "common/codec/codec.h"
#include "core/fabric/find.h"
#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "core/fabric/remember.h"
#include "core/routing/router.h"
#include "gtest/gtest.h"

namespace mapperd::test {

Map TroubledMap() {
  const Fabric whole = FatTree3(4);
  const auto cable = [&](const char* name) {
    const PortId end = *FindPort(whole, name);
    return std::min(end, *whole.Find(end)->peer);
  };
  const PortId slow = cable("leaf007:4");
  std::vector<Node> nodes(whole.nodes().begin(), whole.nodes().end());
  for (const PortId end : {slow, *whole.Find(slow)->peer}) {
    std::ranges::find(nodes, end.node, &Node::guid)->port(end.port).speed = Speed::kSdr;
  }
  const std::vector<PortId> cut = {cable("leaf001:3"), cable("node0016")};
  const Time now{std::chrono::hours(500'000)};
  return {.cluster = "alpha",
          .epoch = Epoch{7},
          .mode = Mode::kRoute,
          .changed_at = now,
          .fabric = Remember(whole, WithoutLinks(Fabric(nodes), cut), now, std::chrono::hours(1)),
          .routing = RouteFabric(whole),
          .policy = {.drained_links = {cable("leaf003:3")}},
          .holds = {{.link = cable("leaf005:3"), .strikes = 1}}};
}

Finished Draw(const ScratchDir& folder, const Map& map, const std::vector<std::string>& options) {
  EXPECT_TRUE(ReplaceFile(folder / "saved.map", EncodeMap(map)).ok());
  Command command{.argv = {Built("bin/mapctl"), "draw", "--file", "saved.map"},
                  .environment = {{"MAPPERD_RUN_DIR", folder.path()}},
                  .directory = folder.path()};
  command.argv.insert(command.argv.end(), options.begin(), options.end());
  return Run(command).value();
}

JsonValue ParseJson(const std::string& text) {
  JsonValue json;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(text, &json).ok()) << text;
  return json;
}

const JsonValue& At(const JsonValue& json, const std::string& path) {
  const JsonValue* value = &json;
  const std::vector<std::string> steps = absl::StrSplit(path, '.');
  for (const std::string& step : steps) {
    const auto& fields = value->struct_value().fields();
    if (value->has_list_value() && std::stoi(step) < value->list_value().values_size()) {
      value = &value->list_value().values(std::stoi(step));
    } else if (fields.contains(step)) {
      value = &fields.at(step);
    } else {
      return JsonValue::default_instance();
    }
  }
  return *value;
}

}  // namespace mapperd::test
