#include "tests/fuzz/node_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <memory>

#include "common/base/files.h"
#include "common/mapfile/hosts_image.h"
#include "common/mapfile/image_builder.h"
#include "common/mapfile/reader/mapped_file.h"
#include "common/mapfile/tables_image.h"
#include "core/verify/trace.h"
#include "mapclient.h"
#include "tests/fuzz/fuzz.h"
#include "tools/sim/files.h"

namespace mapperd::fuzz {
namespace {

using layout::Kind;

// libmapclient uses a file's digest only in the file's name, so it need not be right.
constexpr std::array<layout::File, 4> kListed = {
    {{layout::kHostsFile}, {layout::kStatesFile}, {layout::kTablesFile}, {layout::kOverlayFile}}};

std::string Unsealed(std::string image) {
  layout::Trailer trailer;
  std::memcpy(&trailer, &image[image.size() - sizeof(trailer)], sizeof(trailer));
  image.resize(trailer.data_bytes);
  return image;
}

std::string Sealed(std::string_view data) {
  std::vector<std::uint64_t> checksums;
  for (std::size_t at = 0; at < data.size(); at += layout::kBlockBytes) {
    checksums.push_back(layout::Checksum(data.substr(at, layout::kBlockBytes)));
  }
  const std::array trailer = {layout::Trailer{.data_bytes = data.size()}};
  return std::string(data).append(layout::BytesOf(checksums)).append(layout::BytesOf(trailer));
}

// ASan does not check accesses to a mapping, so the ends of each section are also read from a copy
// on the heap.
void ReadFromHeap(std::string_view image) {
  const std::vector<char> exact(image.begin(), image.end());
  layout::MappedFile file;
  if (file.View({exact.data(), exact.size()}) != layout::Opened::kOk) return;
  for (std::uint16_t number = 0; number < Raw(Kind::kKnown); ++number) {
    const Kind kind{number};
    const std::string_view bytes = file.Bytes(kind).value_or("");
    Require(bytes.empty() || bytes.data() + bytes.size() <= exact.data() + exact.size(),
            "a section is inside its file");
    file.Search(kind, layout::kNone);
    file.Read<layout::Port>(kind, file.Count(kind) - 1);
    if (const auto text = file.Read<layout::Text>(kind, 0)) file.Read(*text);
  }
}

// Its files are rewritten in place, which is many times quicker than making them anew.
class RunFolder {
 public:
  RunFolder() {
    Add(layout::kRootFile);
    for (const layout::File& file : kListed) Add(layout::FileName(file));
  }

  const char* Fill(std::span<const std::string_view> data) const {
    for (std::size_t i = 0; i < files_.size(); ++i) {
      const std::string image = Sealed(i < data.size() ? data[i] : "");
      Require(pwrite(files_[i].get(), image.data(), image.size(), 0) == std::ssize(image) &&
                  ftruncate(files_[i].get(), std::ssize(image)) == 0,
              "the scratch folder can be written");
      ReadFromHeap(image);
    }
    return folder_.path().c_str();
  }

 private:
  void Add(std::string_view name) {
    files_.emplace_back(open((folder_ / name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  }

  test::ScratchDir folder_;
  std::vector<Descriptor> files_;
};

// Callers size arrays by the counts that they are given, and index them by the indexes.
class Caller {
 public:
  Caller(const mapc_snapshot* snapshot, const Map* map, std::size_t bytes)
      : snapshot_(snapshot), map_(map), bytes_(bytes) {}

  void AskAll() {
    if (!Ok(mapc_snapshot_info(snapshot_, &info_, sizeof(info_)))) return;
    CheckCount(info_.hosts);
    CheckCount(std::strlen(info_.cluster));
    std::uint32_t self = 0;
    if (Ok(mapc_snapshot_self(snapshot_, &self))) CheckPlace(self, MAPC_NONE);
    for (std::uint32_t index = 0; index < std::min(info_.hosts, kMaxSamples); ++index)
      AskHost(index);
    for (const std::uint64_t* from : Some(guids_)) {
      for (const std::uint64_t* to : Some(guids_)) AskPath(*from, *to);
    }
    AskPick();
  }

 private:
  static constexpr std::uint32_t kMaxSamples = 8;  // For each kind of look-up.

  bool Ok(mapc_status status) const {
    Require(!map_ || status != MAPC_ERR_DAMAGED, "a compiled map is not damaged");
    return status == MAPC_OK;
  }
  void CheckCount(std::size_t count) const { Require(count <= bytes_, "a count fits its file"); }
  void CheckPlace(std::uint32_t index, std::uint32_t port) const {
    Require(index < info_.hosts, "a host's index is below their count");
    mapc_host host;
    if (port == MAPC_NONE || !Ok(mapc_snapshot_host(snapshot_, index, &host, sizeof(host)))) return;
    Require(port < host.ports, "a port's index is below their count");
  }

  void AskHost(std::uint32_t index) {
    mapc_host host;
    if (!Ok(mapc_snapshot_host(snapshot_, index, &host, sizeof(host)))) return;
    CheckCount(host.ports);
    CheckCount(host.addresses);
    std::uint32_t found = MAPC_NONE, number = 0;
    if (Ok(mapc_snapshot_find_name(snapshot_, host.name, &found))) CheckPlace(found, MAPC_NONE);
    Require(!map_ || found < info_.hosts, "a host's name finds a host");
    const std::string full = std::string(info_.cluster) + '/' + host.name + ".example.org.";
    const std::array names = {host.name, full.c_str()};
    std::array<mapc_place, names.size()> places;
    Ok(mapc_snapshot_places(snapshot_, names.data(), names.size(), places.data(),
                            sizeof(mapc_place)));
    Ok(mapc_snapshot_distance(snapshot_, 0, index, &number));
    if (!guids_.empty() && Ok(mapc_snapshot_rail_peer(snapshot_, guids_[0], index, &number))) {
      CheckPlace(index, number);
    }
    for (std::uint32_t i = 0; i < std::min(host.ports, kMaxSamples); ++i) AskPort(index, i);
    for (std::uint32_t i = 0; i < std::min(host.addresses, kMaxSamples); ++i) {
      mapc_address address;
      if (!Ok(mapc_snapshot_address(snapshot_, index, i, &address, sizeof(address)))) continue;
      CheckCount(std::strlen(address.interface));
      CheckPlace(index, address.port);
      if (Ok(mapc_snapshot_find_address(snapshot_, address.text, &found, &number))) {
        CheckPlace(found, number);
      }
    }
  }

  void AskPort(std::uint32_t host, std::uint32_t index) {
    mapc_port port;
    if (!Ok(mapc_snapshot_port(snapshot_, host, index, &port, sizeof(port)))) return;
    guids_.push_back(port.guid);
    for (const char* text : {port.leaf_name, port.device, port.pci_address}) {
      CheckCount(std::strlen(text));
    }
    CheckCount(port.pkeys);
    Require(port.lmc < 8, "a port has at most 128 LIDs");
    std::uint16_t key = 0;
    Ok(mapc_snapshot_pkey(snapshot_, port.guid, port.pkeys - 1, &key));
    std::uint32_t found = MAPC_NONE, number = 0;
    const std::array gid = {htobe64(info_.subnet_prefix), htobe64(port.guid)};
    if (Ok(mapc_snapshot_find_gid(snapshot_, reinterpret_cast<const std::uint8_t*>(gid.data()),
                                  &found, &number))) {
      CheckPlace(found, number);
    }
    Require(!map_ || (found == host && number == index), "a port's GID finds it");
    if (Ok(mapc_snapshot_find_lid(snapshot_, port.lid, &found, &number))) CheckPlace(found, number);
  }

  void AskPath(std::uint64_t from, std::uint64_t to) const {
    mapc_path path;
    Ok(mapc_snapshot_path(snapshot_, from, to, 0, 0, &path, sizeof(path)));
    Ok(mapc_snapshot_path(snapshot_, from, to, 1, 0xffff, &path, sizeof(path)));
    std::uint32_t hops = 0;
    const bool arrives = Ok(mapc_snapshot_hops(snapshot_, from, to, &hops));
    if (!map_ || from == to) return;
    const Route route = Trace(map_->fabric, map_->routing.routes,
                              *map_->fabric.FindEndPort(Guid{from}), {Guid{to}});
    const bool agree =
        route.ending == Ending::kDelivered ? arrives && hops == route.hops.size() + 1 : !arrives;
    Require(agree || !IsCoherent(map_->fabric), "libmapclient and a trace agree");
  }

  void AskPick() const {
    const std::uint32_t near = 0;
    for (std::size_t count = 1; count <= kMaxSamples; count += 2) {
      std::vector<std::uint32_t> picked(count, MAPC_NONE);
      if (!Ok(mapc_snapshot_pick(snapshot_, &near, 1, nullptr, 0, count, picked.data(), nullptr))) {
        return;
      }
      for (const std::uint32_t index : picked) CheckPlace(index, MAPC_NONE);
    }
  }

  const mapc_snapshot* snapshot_;
  const Map* map_;
  std::size_t bytes_;  // Of all the files.
  mapc_info info_{};
  std::vector<std::uint64_t> guids_;
};

}  // namespace

std::vector<std::string> NodeFilesOf(const Map& base, const Map& map) {
  layout::HostsIndex index;
  const std::string hosts = layout::HostsImage(map, index);
  std::vector<std::uint8_t> states(map.fabric.end_ports().size());
  for (const Node& node : map.fabric.nodes()) SetStates(map.fabric, node, index, states);

  const layout::Tables own(map.fabric, map.routing.routes.columns);
  std::string tables = layout::TablesImage({base.fabric, base.routing.routes.columns});
  const auto overlay = layout::TablesBase(tables).Differences(own, {}, {}, SIZE_MAX);
  if (!overlay) tables = layout::TablesImage(own);

  layout::ImageBuilder root;
  const std::array head = {
      layout::Root{.epoch = 1, .cluster = root.AddText(map.cluster), .installed = 1}};
  const std::vector<const EndPort*> ends = Some(map.fabric.end_ports());
  std::vector<Guid> own_ports(ends.size());
  std::ranges::transform(ends, own_ports.begin(), &EndPort::guid);
  root.Add(Kind::kRoot, head);
  root.Add(Kind::kFiles, kListed);
  root.Add(Kind::kOwnPorts, own_ports);
  return {Unsealed(std::move(root).Finish()), Unsealed(hosts),
          Unsealed(layout::StatesImage(map, index, states)), Unsealed(tables),
          Unsealed(layout::OverlayImage(map, overlay.value_or(layout::Overlay{})))};
}

bool ReadNodeFiles(std::span<const std::string_view> files, const Map* map) {
  static const RunFolder folder;
  mapc_snapshot* opened = nullptr;
  if (mapc_snapshot_open(folder.Fill(files), &opened) != MAPC_OK) return false;
  const std::unique_ptr<mapc_snapshot, void (*)(mapc_snapshot*)> closer(opened,
                                                                        mapc_snapshot_close);
  std::size_t bytes = 0;
  for (const std::string_view file : files) bytes += file.size();
  Caller(opened, map, bytes).AskAll();
  return true;
}

}  // namespace mapperd::fuzz
