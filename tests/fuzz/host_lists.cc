// An input is read as a host file and as a list on a command line. Slurm's counts may follow it.
#include "core/formats/host_list.h"
#include "core/util/printable.h"
#include "tests/fuzz/fuzz.h"

namespace mapperd::fuzz {
namespace {

using Hosts = std::vector<ListedHost>;

void CheckRewritten(const ListedHost& host, HostForm form) {
  // Hydra's form has no way to give an IPv6 address a count.
  if (form == HostForm::kHydra && host.name.find(':') != std::string::npos) return;
  const std::string line = FormatHost(host, form);
  const absl::StatusOr<Hosts> again = ParseHostFile("again", line);
  Require(again.ok() && again->size() == 1 && again->front().name == host.name,
          "a written line names its host, and no other: " + Printable(line));
  Require(FormatHost(again->front(), form) == line, "a line reads back equal: " + Printable(line));
}

bool Check(absl::StatusOr<Hosts> hosts, std::string_view counts) {
  if (!Accepted(hosts.status())) return false;
  Require(!hosts->empty() && hosts->size() <= kMaxListedHosts, "a list is within its limit");
  Accepted(AddSlurmCounts("counts", counts, *hosts));
  Accepted(RequireCluster(*hosts, "alpha"));
  std::size_t bytes = 0;
  for (const ListedHost& host : *hosts) bytes += host.name.size() + host.rest.size();
  Require(bytes <= kMaxHostListBytes, "an expanded list is within its limit");
  for (const ListedHost* host : Some(*hosts)) {
    Require(IsHostWord(host->name), "a name is a host's");
    Require(host->slots.value_or(0) <= kMaxSlots, "slots are within their limit");
    for (const HostForm form : {HostForm::kOpenMpi, HostForm::kHydra, HostForm::kGridEngine}) {
      CheckRewritten(*host, form);
    }
  }
  return true;
}

bool Run(std::string_view input) {
  const std::vector<std::string_view> pieces = Pieces(input);
  const bool as_file = Check(ParseHostFile("file", pieces.front()), pieces.back());
  return Check(ParseHosts("list", pieces.front()), pieces.back()) || as_file;
}

std::vector<std::string> Seeds() {
  return {"node1\nnode2.example.org\nalpha/node3 # mine\n10.1.0.7\nfd00::7\n",
          "me@a slots=4 max_slots=8\nb SLOTS = 2 port=22\nc count=1\n",
          "a:4 ifhn=ia binding=user:0,1\nb: 2 user=me\n",
          "a 4 all.q@a UNDEFINED\nb 2 all.q@b 0,0:0,1\nc 1 x.q <NULL>\n",
          "\xef\xbb\xbf\"a\";4\r\n\r\n'b',\u00a02\r\n",
          std::string("\xff\xfe"
                      "a\0:\0"
                      "2\0\r\0\n\0",
                      12),
          "n[08-10, 7],r[1-2]n[9-10]-ib:2 login",
          Joined({"n[1-4]", "2(x3),1"})};
}

}  // namespace

const Target kHostLists = {Run, Seeds};

}  // namespace mapperd::fuzz
