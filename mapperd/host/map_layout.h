// The layout of the map file, shared by its writer and libmapclient. docs/formats.md explains it.
// Within a major version, records only grow at their end and sections are only added.
#pragma once

#define XXH_INLINE_ALL  // libmapclient links no library for it.
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace mapperd::layout {

static_assert(std::endian::native == std::endian::little);

inline constexpr char kRootFile[] = "map.root";
inline constexpr char kHostsPrefix[] = "map.hosts.";
inline constexpr char kTablesPrefix[] = "map.tables.";
// A named pipe that the writer holds open, and replaces and closes to wake every watcher.
inline constexpr char kWakePipe[] = "map.wake";

inline std::string FileName(std::string_view prefix, std::uint64_t digest) {
  std::array<char, 17> hex{};
  std::snprintf(hex.data(), hex.size(), "%016llx", static_cast<unsigned long long>(digest));
  return std::string(prefix) + hex.data();
}

// Each of the three files is: Header, Sections, their data, a checksum for each block of all that,
// and Trailer.

inline constexpr std::array<char, 8> kMagic = {'\x89', 'm', 'a', 'p', 'f', 'i', 'l', 'e'};
inline constexpr std::uint32_t kMajorVersion = 1;
inline constexpr std::size_t kBlockBytes = 4096;
inline constexpr std::uint32_t kNone = 0xffffffff;  // In place of an index.

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t major_version = kMajorVersion;
  std::uint32_t sections = 0;
};

enum class Kind : std::uint16_t {
  kText,  // Bytes. In the root and the hosts file.
  // The root:
  kRoot,
  // The hosts file:
  kHosts,
  kPorts,        // Each host's together, then those of switches and aggregation nodes.
  kLeaves,       // By row.
  kHostsByName,  // Hash tables of indexes: a power of two of slots, probed linearly up to a kNone.
  kPortsByGuid,
  kPortsByLid,  // Indexed by LID.
  // The tables file:
  kSwitches,  // By row.
  kCables,
  kEntries,  // Bytes: column after column, each with a port number for every row.

  kKnown  // How many kinds this release knows.
};

// An array of records. A reader skips a section whose kind or version it does not know.
inline constexpr std::uint16_t kSectionVersion = 1;
struct Section {
  Kind kind{};
  std::uint16_t version = kSectionVersion;
  std::uint32_t stride = 0;  // A record's size, which may be more than a reader knows.
  std::uint64_t offset = 0;
  std::uint64_t count = 0;
};

struct Trailer {
  std::uint64_t data_bytes = 0;  // Up to the checksums.
  std::uint64_t digest = 0;      // Checksum() of the checksums, which names the file.
};

inline std::uint64_t Checksum(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

// Printable UTF-8 in the file's kText, followed by a zero byte.
struct Text {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

struct Root {
  std::uint64_t epoch = 0;
  std::int64_t changed_at_ms = 0;
  std::int64_t confirmed_at_ms = 0;
  std::uint64_t hosts_digest = 0;
  std::uint64_t tables_digest = 0;
  Text cluster;
  std::uint64_t installed = 0;
};

struct Host {
  Text name;
  std::uint32_t first_port = 0;
  std::uint32_t ports = 0;
  std::uint16_t name_source = 0;  // As mapc_name_source.
  std::uint16_t present = 0;
};

// An end port, with all that is known of its own cable: a reboot then changes no other file.
struct Port {
  std::uint64_t guid = 0;
  std::uint64_t node = 0;
  std::uint64_t peer = 0;  // The GUID of the adapter's port that it is cabled straight to, or 0.
  Text device;
  std::uint32_t host = kNone;
  std::uint32_t row = kNone;     // The last switch on the way to it.
  std::uint32_t column = kNone;  // That of its first LID.
  std::uint32_t megabits_per_second = 0;
  std::uint16_t lid = 0;
  std::uint16_t mtu = 0;
  std::uint8_t lmc = 0;
  std::uint8_t state = 0;  // As mapc_port_state.
  std::uint8_t number = 0;
  std::uint8_t switch_port = 0;  // 0 for a switch's own port.
};

struct Leaf {
  std::uint64_t guid = 0;
  Text name;
};

struct Switch {
  std::uint64_t guid = 0;
  std::uint32_t first_cable = 0;  // One for each port, from port 0.
  std::uint16_t cables = 0;
  std::uint16_t unread = 0;  // Its blank entries are unknown.
};

// Left as it is here unless the cable is up and leads to a switch.
struct Cable {
  std::uint32_t peer_row = kNone;
  std::uint32_t megabits_per_second = 0;
  std::uint16_t mtu = 0;
  std::uint16_t peer_port = 0;
};

// A reader refuses a record that is shorter than it knows, so one that grows needs a reader that
// fills in what older files lack.
static_assert(sizeof(Header) == 16 && sizeof(Section) == 24 && sizeof(Trailer) == 16 &&
              sizeof(Root) == 56 && sizeof(Host) == 20 && sizeof(Port) == 56 &&
              sizeof(Leaf) == 16 && sizeof(Switch) == 16 && sizeof(Cable) == 12);

// Host names match in any ASCII case, whatever the locale.
constexpr char Fold(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

inline std::uint64_t HashGuid(std::uint64_t guid) { return XXH3_64bits(&guid, sizeof(guid)); }

inline std::uint64_t HashName(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a, which needs no folded copy.
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(Fold(c))) * 0x100000001b3;
  return HashGuid(hash);
}

constexpr bool SameName(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (Fold(a[i]) != Fold(b[i])) return false;
  }
  return true;
}

}  // namespace mapperd::layout
