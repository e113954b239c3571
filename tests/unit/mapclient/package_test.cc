// The shared library as a C programmer meets it.
#include <gmock/gmock.h>

#include <fstream>
#include <regex>
#include <set>

#include "common/base/files.h"
#include "tests/unit/mapclient/published.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

const std::string kLibrary = Built("lib/libmapclient.so");
const std::string kExample = LIBMAPCLIENT_DIR "/examples/lookup.c";

std::string Output(const Command& command) {
  const absl::StatusOr<std::string> output = OutputOf(command);
  EXPECT_EQ(output.status(), absl::OkStatus());
  return output.value_or("");
}

std::set<std::string> Matches(const std::string& text, const char* pattern) {
  const std::regex regex(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), regex, 1), {}};
}

class PackageTest : public Published {
 protected:
  void ExpectTheExampleWorks(const std::string& program) {
    Publish(map_);
    writer_.reset();
    EXPECT_EQ(Output({{program, "node0001", "ALPHA/node0008"}, {{"MAPPERD_RUN_DIR", run_dir_}}}),
              "alpha, epoch 1, 8 hosts\n"
              "node0001 HCA-1:1 LID 7, 200 Gb/s, leaf001 port 1\n"
              "node0008 HCA-1:1 LID 14, 200 Gb/s, leaf004 port 2\n"
              "4 hops\n");
  }
  void Install() {
    Output({{CMAKE_COMMAND, "--install", Built("libmapclient"), "--prefix", prefix_}});
  }

  const std::filesystem::path prefix_ = scratch_ / "prefix";
};

TEST_F(PackageTest, NeedsOnlyLibcAndTheCxxRuntime) {
  const std::string dynamic = Output({{"objdump", "-p", kLibrary}});
  EXPECT_THAT(Matches(dynamic, R"(SONAME +(\S+))"), testing::ElementsAre("libmapclient.so.1"));
  const std::set<std::string> allowed = {"libc", "libm", "libgcc_s", "libstdc++"};
  const std::set<std::string> needed = Matches(dynamic, R"(NEEDED +(lib[^.]+))");
  EXPECT_THAT(needed, testing::Contains("libc"));
  EXPECT_THAT(needed, testing::IsSubsetOf(allowed));
}

TEST_F(PackageTest, ExportsExactlyTheHeadersFunctionsWithAVersion) {
  // Programs that were linked with the first release ask for these by its version.
  const std::set<std::string> first = {
      "mapc_snapshot_close",     "mapc_snapshot_find_guid", "mapc_snapshot_find_lid",
      "mapc_snapshot_find_name", "mapc_snapshot_hops",      "mapc_snapshot_host",
      "mapc_snapshot_info",      "mapc_snapshot_open",      "mapc_snapshot_port",
      "mapc_status_text",        "mapc_watch_close",        "mapc_watch_fd",
      "mapc_watch_next",         "mapc_watch_open"};
  std::set<std::string> want = {"MAPCLIENT_1.0", "MAPCLIENT_1.1", "MAPCLIENT_1.2"};
  for (const std::string& name : first) want.insert(name + "@@MAPCLIENT_1.0");
  Install();
  for (const auto& entry : std::filesystem::directory_iterator(LIBMAPCLIENT_DIR "/include")) {
    const auto header = ReadFile(prefix_ / "include" / entry.path().filename(), 1 << 20);
    ASSERT_EQ(header.status(), absl::OkStatus());
    for (const std::string& name : Matches(*header, R"(MAPC_API [^(]*(mapc_\w+)\()")) {
      const bool is_third = name == "mapc_reach_open_with_cause";
      if (!first.contains(name)) want.insert(name + "@@MAPCLIENT_" + (is_third ? "1.2" : "1.1"));
    }
  }
  EXPECT_EQ(Matches(Output({{"nm", "-D", "--defined-only", kLibrary}}), R"( (\S+)\n)"), want);
}

TEST_F(PackageTest, TheExampleRuns) { ExpectTheExampleWorks(Built("examples/mapclient_lookup")); }

TEST_F(PackageTest, IsFoundThroughPkgConfig) {
  Install();
  const std::filesystem::path lib = prefix_ / INSTALL_LIBDIR;
  Output({{"sh", "-c", R"(cc "$0" $(pkg-config --cflags --libs mapclient) -Wl,-rpath,"$1")",
           kExample, lib},
          {{"PKG_CONFIG_PATH", lib / "pkgconfig"}},
          scratch_.path()});
  ExpectTheExampleWorks(scratch_ / "a.out");
}

TEST_F(PackageTest, IsFoundThroughCMake) {
  Install();
  std::ofstream(scratch_ / "CMakeLists.txt")
      << "cmake_minimum_required(VERSION 3.16)\nproject(job C)\n"
         "find_package(mapclient 0.1 REQUIRED)\n"
         "add_executable(job \"${EXAMPLE}\")\ntarget_link_libraries(job mapclient::mapclient)\n";
  Output({{CMAKE_COMMAND, "-GNinja", "-S", scratch_.path(), "-B", scratch_ / "build",
           "-DEXAMPLE=" + kExample, "-DCMAKE_PREFIX_PATH=" + prefix_.string()}});
  Output({{CMAKE_COMMAND, "--build", scratch_ / "build"}});
  ExpectTheExampleWorks(scratch_ / "build/job");
}

}  // namespace
}  // namespace mapperd::test
