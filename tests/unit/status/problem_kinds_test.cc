#include "common/base/files.h"
#include "core/fabric/problem.h"
#include "fmt/core.h"
#include "gmock/gmock.h"

namespace mapperd {
namespace {

TEST(ProblemKindsTest, EachHasItsOwnNameAndARowInTheManual) {
  const std::string manual = ReadFile(DOCS_DIR "/operating.md", 1 << 20).value();
  for (const auto& [kind, name, severity] : AllProblemKinds()) {
    EXPECT_EQ(ProblemKindNamed(name), kind) << name;
    EXPECT_TRUE(manual.find(fmt::format("\n| `{}` | {} |", name, ToString(severity))) !=
                manual.npos)
        << name;
  }
}

}  // namespace
}  // namespace mapperd
