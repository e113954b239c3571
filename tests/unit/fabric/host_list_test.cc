#include "core/formats/host_list.h"

#include <gmock/gmock.h>

#include "tests/unit/fabric/support.h"

namespace mapperd {
namespace {

std::string Rewritten(const absl::StatusOr<std::vector<ListedHost>>& hosts,
                      HostForm form = HostForm::kHydra) {
  if (!hosts.ok()) return std::string(hosts.status().message());
  std::string text;
  for (const ListedHost& host : *hosts) text += FormatHost(host, form);
  return text;
}

TEST(HostListTest, ExpandsRanges) {
  EXPECT_EQ(Rewritten(ParseHosts("list", "n[08-10, 7],r[1-2]n[9-10]-ib:2 fd00::1")),
            "n08\nn09\nn10\nn7\nr1n9-ib:2\nr1n10-ib:2\nr2n9-ib:2\nr2n10-ib:2\nfd00::1\n");
}

TEST(HostListTest, ReadsEveryFormAsPeopleSaveIt) {
  for (const char* text :
       {"a slots=4\nb slots=4\n", "a:4\nb: 4", "a 4\nb\t4\n", "a,b SLOTS = 4",
        "\xef\xbb\xbf# mine\r\n\r\n a:4 # big\r\nb count=4\r\n", "\"a\";4\n\"b\",4\n",
        "a\u00a0slots=4 b\u00a0slots=4", "a 4 all.q@a UNDEFINED\nb 4 all.q@b 0,0:0,1\n"}) {
    EXPECT_EQ(Rewritten(ParseHostFile("f", text)), "a:4\nb:4\n") << text;
  }
}

TEST(HostListTest, TheWayThatAFileWasSavedChangesNothing) {
  for (const auto& [why, text] : test::WaysToSave("a\tslots=4\nb:2\nc\t3 all.q@c UNDEFINED\nd\n")) {
    EXPECT_EQ(Rewritten(ParseHostFile("f", text)), "a:4\nb:2\nc:3\nd\n") << why;
  }
}

TEST(HostListTest, AnIpv6AddressIsAWordOfItsOwn) {
  EXPECT_EQ(Rewritten(ParseHostFile("f", "a ::1\nfd00:: 4"), HostForm::kOpenMpi),
            "a\n::1\nfd00:: slots=4\n");
}

TEST(HostListTest, KeepsTheRestOfALineInItsOwnForm) {
  const auto hosts = ParseHostFile(
      "f", "me@a slots=2 max_slots=8\nb:3 binding=user:0,1 ifhn=ib\nc 4 all.q@c <NULL>\nd\n");
  EXPECT_EQ(Rewritten(hosts, HostForm::kOpenMpi),
            "a slots=2 username=me max_slots=8\nb slots=3\nc slots=4\nd\n");
  EXPECT_EQ(Rewritten(hosts), "a:2\nb:3 binding=user:0,1 ifhn=ib\nc:4\nd\n");
  EXPECT_EQ(Rewritten(hosts, HostForm::kGridEngine),
            "a 2 UNDEFINED UNDEFINED\nb 3 UNDEFINED UNDEFINED\nc 4 all.q@c <NULL>\n"
            "d 1 UNDEFINED UNDEFINED\n");
}

TEST(HostListTest, NamesWhatIsWrong) {
  const std::pair<std::string, const char*> rows[] = {
      {"a\nn[1-4", "f:2: 'n[1-4' lacks a ']'"},
      {"n[4-1]", "bad range"},
      {"n[]", "bad range"},
      {"n[1-4000000000]", "longer than 1000000 hosts"},
      {"n[0-4294967295][0-4294967295][0-4294967295]", "longer than 1000000 hosts"},
      {"n[1-99999] 4 q@" + std::string(999, 'x'), "larger than 64 MiB"},
      {"n[1-999999]" + std::string(99, 'x'), "larger than 64 MiB"},
      {"a\n4:1", "f:2: '4' is no host name"},
      {"a user=[b c]", "bad value"},
      {"a slots=-1", "no number of slots"},
      {"a:99999999999999999999999", "no number of slots"},
      {"a:2 slots=2", "a second time"},
      {"a slot=2", "no option"},
      {"slots=2", "follows no host"},
      {"a$(b)", "no host name"},
      {"-oProxyCommand", "no host name"},
      {"# none\n", "f names no host"}};
  for (const auto& [text, error] : rows) {
    EXPECT_THAT(Rewritten(ParseHostFile("f", text)), testing::HasSubstr(error)) << text;
  }
}

TEST(HostListTest, TakesSlurmsCountsOnlyIfTheyFit) {
  auto hosts = ParseHosts("list", "n[1-4]");
  for (const char* counts : {"2(x3)", "2(x5)", "2(x99999999999)", "2(x4", "2(x4),", ""}) {
    EXPECT_FALSE(AddSlurmCounts("counts", counts, *hosts).ok()) << counts;
  }
  EXPECT_EQ(Rewritten(hosts), "n1\nn2\nn3\nn4\n");
  EXPECT_TRUE(AddSlurmCounts("counts", "2(x3),1", *hosts).ok());
  EXPECT_EQ(Rewritten(hosts), "n1:2\nn2:2\nn3:2\nn4:1\n");
}

}  // namespace
}  // namespace mapperd
