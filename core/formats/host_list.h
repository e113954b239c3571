// Reads and writes lists of hosts, in the forms that schedulers and MPI launchers use.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mapperd {

// Applies to the file, and to the expanded list.
inline constexpr std::size_t kMaxHostListBytes = 64 << 20;
// A host counts each time that it is listed, and some files list a host once for each slot.
inline constexpr std::size_t kMaxListedHosts = 1'000'000;
inline constexpr std::uint32_t kMaxSlots = 1'000'000;

enum class HostForm {
  kOpenMpi,     // node1 slots=4 max_slots=8
  kHydra,       // node1:4 ifhn=inode1
  kGridEngine,  // node1 4 all.q@node1 UNDEFINED
};

struct ListedHost {
  std::string name;  // As typed. IsHostWord() is true for it.
  std::optional<std::uint64_t> slots;
  std::string rest;  // The rest of its line, which is meaningful only in `form`.
  HostForm form = HostForm::kOpenMpi;

  friend bool operator==(const ListedHost&, const ListedHost&) = default;
};

// Whether `word` can be a host name, "CLUSTER/NAME" or an IP address, and has no other meaning in
// any kind of host file.
bool IsHostWord(std::string_view word);

// Reads a file in any HostForm, or a file of bare names. "#" starts a comment, and a line may hold
// anything that ParseHosts() reads. The hosts keep their order and their repeats. A file with no
// host is an error.
absl::StatusOr<std::vector<ListedHost>> ParseHostFile(std::string_view file, std::string_view text);

// Reads "node[01-16,20],rack[1-2]n[1-4] login1:4". `origin` begins each error. A list of more than
// kMaxListedHosts is refused before it is expanded.
absl::StatusOr<std::vector<ListedHost>> ParseHosts(std::string_view origin, std::string_view text);

// Sets the slots of `hosts` from counts such as Slurm's "2(x3),1". On an error, nothing changes.
absl::Status AddSlurmCounts(std::string_view origin, std::string_view counts,
                            std::vector<ListedHost>& hosts);

// Refuses a list that names any cluster but `cluster`, since one launch stays inside one cluster. A
// bare host name belongs to `cluster`.
absl::Status RequireCluster(const std::vector<ListedHost>& hosts, std::string_view cluster);

// Returns one line, with its newline. `host.rest` is left out unless `host.form` is `form`.
std::string FormatHost(const ListedHost& host, HostForm form);

// Writes host names in the short form that Slurm, pdsh and ParseHosts() read.
// Returns ranges such as {"login", "node[01-16,20]"}, with each name once, whatever the input's
// order. Only a name's trailing digits go into a range. No other character is changed or escaped.
std::vector<std::string> HostRanges(std::span<const std::string> names);
std::string FormatHostRanges(std::span<const std::string> names);  // The same, joined by commas.

}  // namespace mapperd
