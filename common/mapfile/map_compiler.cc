#include "common/mapfile/map_compiler.h"

#include <algorithm>

#include "common/codec/codec.h"
#include "common/mapfile/hosts_image.h"
#include "common/mapfile/patch.h"
#include "common/mapfile/stored_file_set.h"
#include "common/mapfile/tables_image.h"

namespace mapperd {
namespace edition {
namespace {

// How far a map may drift from its bases before it gets new ones, in bytes of one file. A new base
// costs every node much more than rewriting such a file, so the loss of a switch must fit. But the
// nodes file is encoded and rewritten at every epoch.
struct DriftLimits {
  explicit DriftLimits(const Map& map) {
    constexpr std::size_t kLeast = 4 << 10;
    const Routes& routes = map.routing.routes;
    entries = kLeast + routes.switches.size() * routes.columns.size() / 8;
    nodes = kLeast + 8 * map.fabric.nodes().size();
  }
  std::size_t entries, nodes;
};

// Whether the nodes differ only in what is up and present, as after a fault or a reboot.
bool SameButForState(Node before, const Node& after) {
  if (before.ports.size() != after.ports.size()) return false;
  before.absent_since = after.absent_since;
  if (before.reported.host && after.reported.host) {
    auto rebooted = std::make_shared<HostReport>(*before.reported.host);
    rebooted->incarnation = after.reported.host->incarnation;
    before.reported.host = std::move(rebooted);
  }
  for (std::size_t number = 0; number < after.ports.size(); ++number) {
    before.ports[number].state = after.ports[number].state;
    before.ports[number].down_since = after.ports[number].down_since;
  }
  return before == after;
}

// Each stage starts from what `last` holds, where an empty print stands for none.
class CompiledImage final : public MapImage {
 public:
  const Digest& digest() const override { return digest_; }
  const std::string& patch() const override { return patch_; }
  std::string Whole() const override { return MakePatch({}, parts_); }

  absl::Status Follow(const CompiledImage& last, const Map& map) {
    // First, since it checks the map.
    if (absl::Status printed = PrintDelta(last, map); !printed.ok()) return printed;
    const Touched touched = NoteNodes(last, map.fabric);
    PrintHosts(last, map, touched);
    PrintTables(last, map, touched);
    std::vector<layout::File> files(parts_.size());
    std::ranges::transform(parts_, files.begin(), &FileImage::file);
    digest_ = DigestOf(files);
    patch_ = MakePatch(last.parts_, parts_);
    return absl::OkStatus();
  }

  absl::Status Resume(const StoredFileSet& edition) {
    absl::StatusOr<std::vector<FileImage>> parts = edition.ReadAll();
    if (!parts.ok()) return parts.status();
    parts_ = *std::move(parts);
    digest_ = edition.digest();
    // What only a newer release can read is printed anew.
    if (absl::StatusOr<Map> base = DecodeMap(PartOf(layout::kBaseFile).bytes); base.ok()) {
      base_ = std::make_shared<const Map>(*std::move(base));
      base_is_decoded_ = true;
    }
    tables_base_ = layout::TablesBase(PartOf(layout::kTablesFile).bytes);
    return absl::OkStatus();
  }

 private:
  // The nodes that have changed, if nothing but their state has.
  using Touched = std::optional<std::vector<const Node*>>;

  FileImage PartOf(layout::FileKind kind) const {
    const auto part =
        std::ranges::find(parts_, kind, [](const FileImage& p) { return p.file.kind; });
    return part == parts_.end() ? FileImage{} : *part;
  }

  void Add(const CompiledImage& last, layout::FileKind kind, std::string bytes) {
    const FileImage old = last.PartOf(kind);
    if (old.owner && old.bytes == bytes) return parts_.push_back(old);
    parts_.push_back(MakePart(kind, std::move(bytes)));
  }

  absl::Status PrintDelta(const CompiledImage& last, const Map& map) {
    const DriftLimits limits(map);
    // With other rows, every column would have to be reshaped at each epoch.
    const bool has_base =
        last.base_ && last.base_->routing.routes.switches == map.routing.routes.switches;
    absl::StatusOr<BareDelta> delta =
        has_base ? CheckAndEncodeBareDelta(*last.base_, map) : BareDelta{};
    if (!delta.ok()) return delta.status();
    if (has_base && delta->nodes.size() <= limits.nodes &&
        delta->columns.size() <= limits.entries) {
      base_ = last.base_is_decoded_ ? SharingWith(map, last.base_) : last.base_;
      parts_.push_back(last.PartOf(layout::kBaseFile));
    } else {
      absl::StatusOr<std::string> base = CheckAndEncodeMap(map);
      delta = base.ok() ? CheckAndEncodeBareDelta(map, map) : base.status();
      if (!delta.ok()) return delta.status();
      base_ = std::make_shared<const Map>(map);
      Add(last, layout::kBaseFile, *std::move(base));
    }
    Add(last, layout::kNodesFile, std::move(delta->nodes));
    Add(last, layout::kColumnsFile, std::move(delta->columns));
    return absl::OkStatus();
  }

  // An equal map that has the pointers of `map` where it can, so that comparing them is quick.
  static std::shared_ptr<const Map> SharingWith(const Map& map, std::shared_ptr<const Map> base) {
    const absl::StatusOr<BareDelta> back = CheckAndEncodeBareDelta(map, *base);
    absl::StatusOr<Map> shared =
        back.ok() ? ApplyBareDelta(map, back->nodes, back->columns) : back.status();
    return shared.ok() ? std::make_shared<const Map>(*std::move(shared)) : std::move(base);
  }

  Touched NoteNodes(const CompiledImage& last, const Fabric& fabric) {
    const std::span<const Node> nodes = fabric.nodes();
    bool only_states = last.hosts_ && last.nodes_.size() == nodes.size();
    std::vector<const Node*> touched;
    nodes_ = last.nodes_;
    nodes_.resize(nodes.size());
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      if (nodes_[index] && *nodes_[index] == nodes[index]) continue;
      only_states = only_states && SameButForState(*nodes_[index], nodes[index]);
      nodes_[index] = std::make_shared<const Node>(nodes[index]);
      touched.push_back(&nodes[index]);
    }
    return only_states ? Touched(std::move(touched)) : std::nullopt;
  }

  void PrintHosts(const CompiledImage& last, const Map& map, const Touched& touched) {
    const Fabric& fabric = map.fabric;
    if (touched && last.hosts_->Serves(map, *touched)) {
      hosts_ = last.hosts_;
      states_ = last.states_;
      parts_.push_back(last.PartOf(layout::kHostsFile));
      for (const Node* node : *touched) SetStates(fabric, *node, *hosts_, states_);
    } else {
      layout::HostsIndex index;
      Add(last, layout::kHostsFile, HostsImage(map, index));
      hosts_ = std::make_shared<const layout::HostsIndex>(std::move(index));
      states_.resize(fabric.end_ports().size());
      for (const Node& node : fabric.nodes()) SetStates(fabric, node, *hosts_, states_);
    }
    Add(last, layout::kStatesFile, layout::StatesImage(map, *hosts_, states_));
  }

  void PrintTables(const CompiledImage& last, const Map& map, const Touched& touched) {
    const std::vector<Column>& columns = map.routing.routes.columns;
    if (touched) {
      tables_.switches = last.tables_.switches;
      tables_.cables = last.tables_.cables;
      tables_.columns = columns;
      for (const Node* node : *touched) {
        if (node->IsSwitch()) tables_.SetCables(map.fabric, *map.fabric.RowOf(node->guid));
      }
    } else {
      tables_ = layout::Tables(map.fabric, columns);
    }
    std::optional<layout::Overlay> overlay = last.tables_base_.Differences(
        tables_, last.tables_.columns, last.overlay_, DriftLimits(map).entries);
    if (overlay) {
      parts_.push_back(last.PartOf(layout::kTablesFile));
      tables_base_ = last.tables_base_;
      overlay_ = *std::move(overlay);
    } else {
      Add(last, layout::kTablesFile, TablesImage(tables_));
      tables_base_ = layout::TablesBase(parts_.back().bytes);
    }
    Add(last, layout::kOverlayFile, OverlayImage(map, overlay_));
  }

  std::vector<FileImage> parts_;
  Digest digest_{};
  std::string patch_;
  std::shared_ptr<const Map> base_;
  bool base_is_decoded_ = false;
  layout::TablesBase tables_base_;  // Points into one of the parts.
  // What follows only spares work. A resumed print has none of it.
  std::vector<std::shared_ptr<const Node>> nodes_;
  std::shared_ptr<const layout::HostsIndex> hosts_;
  std::vector<std::uint8_t> states_;
  layout::Tables tables_;
  layout::Overlay overlay_;
};

}  // namespace
}  // namespace edition

using edition::CompiledImage;

absl::StatusOr<std::shared_ptr<const MapImage>> CompileMap(const MapImage* last, const Map& map) {
  const CompiledImage nothing;
  auto print = std::make_shared<CompiledImage>();
  absl::Status status =
      print->Follow(last ? dynamic_cast<const CompiledImage&>(*last) : nothing, map);
  if (!status.ok()) return status;
  return print;
}

absl::StatusOr<std::shared_ptr<const MapImage>> Recompile(const MapFileSet& edition) {
  auto print = std::make_shared<CompiledImage>();
  if (absl::Status read = print->Resume(edition::StoredFileSet::Of(edition)); !read.ok())
    return read;
  return print;
}

}  // namespace mapperd
