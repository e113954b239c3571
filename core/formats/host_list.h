// Lists of hosts, as schedulers give them and launchers read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mapperd {

inline constexpr std::size_t kMaxHostListBytes = 64 << 20;  // As a file, and once expanded.
inline constexpr std::size_t kMaxListedHosts = 1'000'000;   // With repeats: some list every slot.
inline constexpr std::uint32_t kMaxSlots = 1'000'000;

enum class HostForm {
  kOpenMpi,     // node1 slots=4 max_slots=8
  kHydra,       // node1:4 ifhn=inode1
  kGridEngine,  // node1 4 all.q@node1 UNDEFINED
};

struct ListedHost {
  std::string name;  // As typed. IsHostWord() holds of it.
  std::optional<std::uint64_t> slots;
  std::string rest;  // What else its line said, which has a meaning only in `form`.
  HostForm form = HostForm::kOpenMpi;

  friend bool operator==(const ListedHost&, const ListedHost&) = default;
};

// Whether it can be a name, "CLUSTER/NAME" or an IP address, and nothing else in any host file.
bool IsHostWord(std::string_view word);

// Reads a file in any of the forms, or of bare names, with "#" comments. A line may hold what
// ParseHosts() reads. The hosts keep their order and their repeats, and there is at least one.
absl::StatusOr<std::vector<ListedHost>> ParseHostFile(std::string_view file, std::string_view text);

// Reads "node[01-16,20],rack[1-2]n[1-4] login1:4". `origin` begins each error. A list of more than
// kMaxListedHosts is refused before it is expanded.
absl::StatusOr<std::vector<ListedHost>> ParseHosts(std::string_view origin, std::string_view text);

// Gives `hosts` their slots from counts such as Slurm's "2(x3),1", or changes nothing.
absl::Status AddSlurmCounts(std::string_view origin, std::string_view counts,
                            std::vector<ListedHost>& hosts);

// One launch stays inside one cluster. Refuses a list that names any but `cluster`, which is that
// of a bare name.
absl::Status RequireCluster(const std::vector<ListedHost>& hosts, std::string_view cluster);

// One line, with its end. `rest` is left out unless it is of this form.
std::string FormatHost(const ListedHost& host, HostForm form);

}  // namespace mapperd
