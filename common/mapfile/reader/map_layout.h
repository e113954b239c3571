// The layout of the map file, shared by its writer and libmapclient. docs/formats.md explains it.
// Within a major version, records only grow at their end and sections are only added.
#pragma once

#define XXH_INLINE_ALL  // libmapclient links no library for it.
#include <arpa/inet.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace mapperd::layout {

static_assert(std::endian::native == std::endian::little);

inline constexpr char kRootFile[] = "map.root";
inline constexpr char kFilePrefix[] = "map.";
// A named pipe that the writer holds open. To wake every watcher, the writer replaces the pipe and
// closes the old one.
inline constexpr char kWakePipe[] = "map.wake";

// Lower-case letters, padded with at least one zero byte. IsWord() checks this.
using FileKind = std::array<char, 8>;
inline constexpr FileKind kHostsFile = {"hosts"};
inline constexpr FileKind kTablesFile = {"tables"};
inline constexpr FileKind kOverlayFile = {"overlay"};
inline constexpr FileKind kStatesFile = {"states"};
// Only daemons read these three: an encoded base map, and the two halves of the delta from the base
// to the current map.
inline constexpr FileKind kBaseFile = {"base"};
inline constexpr FileKind kNodesFile = {"nodes"};
inline constexpr FileKind kColumnsFile = {"columns"};

inline bool IsWord(const FileKind& kind) {
  const auto* end = std::ranges::find_if(kind, [](char c) { return c < 'a' || c > 'z'; });
  return end != kind.begin() && end != kind.end() &&
         std::all_of(end, kind.end(), [](char c) { return c == '\0'; });
}

// One file of a map file set. The set's digest is the SHA-256 of these records, in order.
struct File {
  FileKind kind{};
  std::uint64_t size = 0;
  std::array<std::uint8_t, 32> digest{};  // SHA-256.

  friend bool operator==(const File&, const File&) = default;
};

// Returns "map.KIND.DIGEST". The kind must pass IsWord().
inline std::string FileName(const File& file) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string name = std::string(kFilePrefix) + file.kind.data() + '.';
  for (const std::uint8_t byte : file.digest) name += {kDigits[byte >> 4], kDigits[byte & 15]};
  return name;
}

template <typename Records>
std::string_view BytesOf(const Records& records) {
  const std::span all(records);
  static_assert(std::has_unique_object_representations_v<typename decltype(all)::value_type>,
                "padding would leak memory");
  return {reinterpret_cast<const char*>(all.data()), all.size_bytes()};
}

// The root and each file that jobs read consist of a Header, the Sections, the sections' data, one
// checksum for each block of all that, and a Trailer.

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
  kPorts,        // Grouped by host, then those of switches and aggregation nodes.
  kLeaves,       // By row.
  kHostsByName,  // Each hash table has 2^n indexes, and linear probing. kNone is an empty slot.
  kPortsByGuid,
  kPortsByLid,  // Indexed by LID.
  // The tables file:
  kSwitches,  // By row.
  kCables,
  kEntries,  // Bytes: column after column, each with a port number for every row.
  // The overlay. Its own kCables and kEntries replace those of the tables file:
  kCableIndexes,   // For each of its cables, the index in the tables file. Ascending.
  kColumnIndexes,  // The columns in which it has entries. Ascending.
  kColumnStarts,   // Where each such column's entries start, and then where the last ends.
  kEntryRows,      // The 16-bit row of each of its entries. Ascending within a column.
  kUnreadRows,     // Switches whose LFT was not fully read, so blanks are unknown. Ascending.
  // The states file:
  kPortStates,  // Bytes: a mapc_port_state for each of the hosts file's ports.
  // The root again:
  kFiles,
  kProof,     // Bytes: RootMetadata::proof, which only the daemon reads.
  kOwnPorts,  // The GUIDs of this node's ports.
  // The hosts file again:
  kSubnet,
  kPlaces,            // For each host.
  kPortDetails,       // For each of the hosts' ports.
  kAddresses,         // Grouped by host.
  kAliases,           // In kHostsByName, alias i has the index i + the number of hosts.
  kAddressesByBytes,  // A hash table of the addresses that only one host has.
  kKeyTables,
  kKeys,
  // The states file again:
  kIncarnations,  // 64 bits for each host. The section is empty if no host has an agent.
  kDrainedPorts,  // Indexes into kPorts. Ascending.
  kAdaptiveRows,  // The present switches that may route adaptively. Ascending.

  kKnown  // How many kinds this release knows.
};

// An array of records. A reader skips a section whose kind or version it does not know.
inline constexpr std::uint16_t kSectionVersion = 1;
struct Section {
  Kind kind{};
  std::uint16_t version = kSectionVersion;
  std::uint32_t stride = 0;  // A record's size. A newer writer's records may be longer.
  std::uint64_t offset = 0;
  std::uint64_t count = 0;
};

struct Trailer {
  std::uint64_t data_bytes = 0;  // The offset of the checksums.
  std::uint64_t digest = 0;      // Checksum() of the checksums. It identifies the contents.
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
  Text cluster;
  std::uint64_t installed = 0;
};

struct Host {
  Text name;
  std::uint32_t first_port = 0;
  std::uint32_t ports = 0;
  std::uint32_t name_source = 0;  // As mapc_name_source.
};

// An end port and its cable. Its state is in the states file, so a reboot changes nothing here.
struct Port {
  std::uint64_t guid = 0;
  std::uint64_t node = 0;
  std::uint64_t peer = 0;  // The far port's GUID if it is cabled straight to an adapter, or 0.
  Text device;
  std::uint32_t host = kNone;
  std::uint32_t row = kNone;     // The switch that it is cabled to, or belongs to.
  std::uint32_t column = kNone;  // The routing column of its first LID.
  std::uint32_t megabits_per_second = 0;
  std::uint16_t lid = 0;
  std::uint16_t mtu = 0;
  std::uint8_t lmc = 0;
  std::uint8_t rate = 0;  // An index into kRates.
  std::uint8_t number = 0;
  std::uint8_t switch_port = 0;  // 0 for a switch's own port.
};

struct Leaf {
  std::uint64_t guid = 0;
  Text name;
};

struct Switch {
  std::uint64_t guid = 0;
  std::uint32_t first_cable = 0;  // A switch has one Cable for each port, from port 0.
  std::uint32_t cables = 0;
};

// A Cable keeps these defaults unless its link is up and leads to a switch.
struct Cable {
  std::uint32_t peer_row = kNone;
  std::uint32_t megabits_per_second = 0;
  std::uint16_t mtu = 0;
  std::uint8_t peer_port = 0;
  std::uint8_t rate = 0;  // An index into kRates.
};

// The rates that a path record can hold, slowest first. The first entry means unknown.
struct Rate {
  std::uint8_t code;                  // As in ibv_rate.
  std::uint32_t megabits_per_second;  // The data rate. FDR10 counts as QDR.
};
inline constexpr std::array<Rate, 24> kRates = {
    {{0, 0},       {2, 2000},    {5, 4000},    {3, 8000},    {11, 13636},  {6, 16000},
     {4, 24000},   {15, 25000},  {19, 27272},  {7, 32000},   {8, 48000},   {20, 50000},
     {12, 54544},  {9, 64000},   {10, 96000},  {16, 100000}, {13, 109088}, {14, 163632},
     {17, 200000}, {18, 300000}, {21, 400000}, {22, 600000}, {23, 800000}, {24, 1200000}}};

struct Subnet {
  std::uint64_t prefix = 0;
  std::uint64_t packet_life = 0;
};

// Where a host is, and what it has besides ports.
struct Place {
  std::uint32_t leaf = kNone;  // Leaves, pods and hosts are each numbered in the fabric's order.
  std::uint32_t pod = kNone;
  std::uint32_t order = kNone;
  std::uint32_t first_address = 0;
  std::uint32_t addresses = 0;
  std::uint32_t has_agent = 0;
};

struct PortDetail {
  Text pci_address;
  std::uint32_t key_table = kNone;
  std::uint32_t rail = kNone;
  std::int16_t numa_node = -1;
  std::uint16_t has_verbs = 0;
};

struct Address {
  enum Network : std::uint16_t { kOther, kFabric, kOtherSubnet };  // As mapc_network.

  std::array<std::uint8_t, 16> bytes{};  // IPv4 is mapped into IPv6.
  Text text;
  Text interface;
  std::uint32_t host = kNone;
  std::uint32_t port = kNone;  // An index among the host's ports.
  std::uint16_t prefix_length = 0;
  Network network = kOther;
};

struct Alias {
  Text name;
  std::uint32_t host = kNone;
};

struct KeyTable {
  std::uint32_t first_key = 0;
  std::uint32_t keys = 0;
};

inline constexpr std::uint16_t kUnknownLevel = 255;
struct Key {
  std::uint16_t pkey = 0;
  std::uint16_t service_level = kUnknownLevel;  // Known only for a table that the SM reported.
};

// A reader refuses a record that is shorter than its own struct. So if a record grows, the reader
// must learn to fill in the fields that older files lack.
static_assert(sizeof(Header) == 16 && sizeof(Section) == 24 && sizeof(Trailer) == 16 &&
              sizeof(Root) == 40 && sizeof(File) == 48 && sizeof(Host) == 20 &&
              sizeof(Port) == 56 && sizeof(Leaf) == 16 && sizeof(Switch) == 16 &&
              sizeof(Cable) == 12 && sizeof(Subnet) == 16 && sizeof(Place) == 24 &&
              sizeof(PortDetail) == 20 && sizeof(Address) == 44 && sizeof(Alias) == 12 &&
              sizeof(KeyTable) == 8 && sizeof(Key) == 4);

// Host names match in any ASCII case, whatever the locale.
constexpr char Fold(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

using IpAddress = std::array<std::uint8_t, 16>;  // IPv4 is mapped into IPv6.

// Returns nothing unless `text` is a numeric IPv4 or IPv6 address.
inline std::optional<IpAddress> ParseIpAddress(const char* text) {
  IpAddress bytes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (inet_pton(AF_INET, text, &bytes[12]) == 1 || inet_pton(AF_INET6, text, bytes.data()) == 1) {
    return bytes;
  }
  return std::nullopt;
}

inline std::uint64_t HashGuid(std::uint64_t guid) { return XXH3_64bits(&guid, sizeof(guid)); }

inline std::uint64_t HashAddress(const IpAddress& bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

inline std::uint64_t HashName(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a, which needs no folded copy.
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(Fold(c))) * 0x100000001b3;
  return HashGuid(hash);
}

// Returns `name` without its domain. A name whose first label is all digits, like an IP address, is
// returned whole.
constexpr std::string_view ShortName(std::string_view name) {
  const std::string_view first = name.substr(0, name.find('.'));
  return first.find_first_not_of("0123456789") == std::string_view::npos ? name : first;
}

constexpr bool SameName(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (Fold(a[i]) != Fold(b[i])) return false;
  }
  return true;
}

}  // namespace mapperd::layout
