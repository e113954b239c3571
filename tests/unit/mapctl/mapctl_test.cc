#include "tests/unit/mapctl/mapctl_test.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include "absl/strings/str_split.h"

namespace mapperd::test {
namespace {

namespace pb = google::protobuf;

void Flatten(const std::string& path, const pb::Value& value,
             std::map<std::string, std::string>& fields) {
  const std::string prefix = path.empty() ? "" : path + '.';
  if (value.has_struct_value()) {
    for (const auto& [key, member] : value.struct_value().fields()) {
      Flatten(prefix + key, member, fields);
    }
  } else if (value.has_list_value()) {
    int count = 0;
    for (const pb::Value& item : value.list_value().values()) {
      Flatten(prefix + std::to_string(count++), item, fields);
    }
    fields[path] = std::to_string(count);
  } else {
    EXPECT_TRUE(pb::util::MessageToJsonString(value, &fields[path]).ok());
  }
}

}  // namespace

std::map<std::string, std::string> JsonFields(const std::string& text) {
  pb::Value value;
  EXPECT_TRUE(pb::util::JsonStringToMessage(text, &value).ok()) << text;
  std::map<std::string, std::string> fields;
  Flatten("", value, fields);
  return fields;
}

Command MapctlCommand(const std::filesystem::path& folder, const std::string& words) {
  Command command{.argv = absl::StrSplit(words, ' ', absl::SkipEmpty()),
                  .environment = {{"MAPPERD_RUN_DIR", folder}, {"TZ", "UTC"}},
                  .directory = folder};
  command.argv.insert(command.argv.begin(), Built("bin/mapctl"));
  return command;
}

Finished MapctlTest::Mapctl(const std::string& words, int status) const {
  Finished outcome = test::Run(MapctlCommand(Folder(), words)).value();
  EXPECT_EQ(outcome.status, status) << words << '\n' << outcome.output << outcome.errors;
  return outcome;
}

void MapctlTest::ExpectError(const std::string& words, int status, const std::string& part) const {
  const Finished outcome = Mapctl(words, status);
  EXPECT_EQ(outcome.output, "") << words;
  EXPECT_THAT(outcome.errors, testing::HasSubstr(part)) << words;
  EXPECT_EQ(std::ranges::count(outcome.errors, '\n'), 1) << outcome.errors;
}

void MapctlTest::WriteFile(const std::string& name, std::string_view bytes) const {
  ASSERT_TRUE(ReplaceFile(Folder() / name, bytes).ok());
}

std::string MapctlTest::FileText(const std::string& name) const {
  return ReadFile(Folder() / name, 1 << 24).value_or("");
}

}  // namespace mapperd::test
