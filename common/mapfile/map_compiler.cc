#include "common/mapfile/map_compiler.h"

#include <algorithm>

#include "common/codec/codec.h"
#include "common/mapfile/patch.h"
#include "core/util/status_macros.h"

namespace mapperd {
namespace {

using mapfile::FileImage;

// The base file and the tables file are large and seldom rewritten. Small files hold the
// differences from them, up to these limits in bytes per file.
//
// Rewriting a large file costs every node much more than rewriting a small file, so the limits
// leave room for the loss of a switch. They are no higher because the nodes file is encoded and
// rewritten at every epoch.
struct DeltaLimits {
  explicit DeltaLimits(const Map& map) {
    constexpr std::size_t kMinBytes = 4 << 10;
    const Routes& routes = map.routing.routes;
    entries = kMinBytes + routes.switches.size() * routes.columns.size() / 8;
    nodes = kMinBytes + 8 * map.fabric.nodes().size();
  }
  std::size_t entries, nodes;
};

// Whether the nodes differ only in what is up and present, as after a fault or a reboot.
bool DiffersOnlyInState(Node before, const Node& after) {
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

// Returns a copy of `base` that shares equal columns with `map`, so that later comparisons of those
// columns only compare pointers.
std::shared_ptr<const Map> ShareColumnsWith(const Map& map, std::shared_ptr<const Map> base) {
  const absl::StatusOr<BareDelta> back = CheckAndEncodeBareDelta(map, *base);
  absl::StatusOr<Map> shared =
      back.ok() ? ApplyBareDelta(map, back->nodes, back->columns) : back.status();
  return shared.ok() ? std::make_shared<const Map>(*std::move(shared)) : std::move(base);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const MapImage>> CompileMap(const MapImage* last, const Map& map) {
  const MapImage empty;
  if (!last) last = &empty;
  auto image = std::make_shared<MapImage>();
  RETURN_IF_ERROR(image->CompileDelta(*last, map));  // First, since it validates the map.
  const MapImage::StateChanges changed = image->UpdateNodes(*last, map.fabric);
  image->CompileHosts(*last, map, changed);
  image->CompileTables(*last, map, changed);
  std::vector<layout::File> files(image->files_.size());
  std::ranges::transform(image->files_, files.begin(), &FileImage::file);
  image->digest_ = mapfile::DigestOf(files);
  image->patch_ = mapfile::MakePatch(last->files_, image->files_);
  return image;
}

absl::StatusOr<std::shared_ptr<const MapImage>> LoadMapImage(const MapFileSet& file_set) {
  auto image = std::make_shared<MapImage>();
  ASSIGN_OR_RETURN(image->files_, file_set.ReadAll());
  image->digest_ = file_set.digest();
  // If only a newer release can read the base or the tables, the next compilation replaces them.
  if (absl::StatusOr<Map> base = DecodeMap(image->FileOf(layout::kBaseFile).bytes); base.ok()) {
    image->base_ = std::make_shared<const Map>(*std::move(base));
    image->base_is_decoded_ = true;
  }
  image->tables_base_ = layout::TablesBase(image->FileOf(layout::kTablesFile).bytes);
  return image;
}

std::string MapImage::FullPatch() const { return mapfile::MakePatch({}, files_); }

FileImage MapImage::FileOf(layout::FileKind kind) const {
  const auto found = std::ranges::find(files_, kind, [](auto& each) { return each.file.kind; });
  return found == files_.end() ? FileImage{} : *found;
}

void MapImage::Add(const MapImage& last, layout::FileKind kind, std::string bytes) {
  const FileImage old = last.FileOf(kind);
  if (old.owner && old.bytes == bytes) return files_.push_back(old);
  files_.push_back(mapfile::MakeFileImage(kind, std::move(bytes)));
}

absl::Status MapImage::CompileDelta(const MapImage& last, const Map& map) {
  const DeltaLimits limits(map);
  // If the set of switches differs from the base's, every column would have to be reshaped at each
  // epoch. A new base is cheaper.
  const bool has_base =
      last.base_ && last.base_->routing.routes.switches == map.routing.routes.switches;
  ASSIGN_OR_RETURN(BareDelta delta,
                   has_base ? CheckAndEncodeBareDelta(*last.base_, map) : BareDelta{});
  if (has_base && delta.nodes.size() <= limits.nodes && delta.columns.size() <= limits.entries) {
    base_ = last.base_is_decoded_ ? ShareColumnsWith(map, last.base_) : last.base_;
    files_.push_back(last.FileOf(layout::kBaseFile));
  } else {
    ASSIGN_OR_RETURN(std::string base, CheckAndEncodeMap(map));
    ASSIGN_OR_RETURN(delta, CheckAndEncodeBareDelta(map, map));
    base_ = std::make_shared<const Map>(map);
    Add(last, layout::kBaseFile, std::move(base));
  }
  Add(last, layout::kNodesFile, std::move(delta.nodes));
  Add(last, layout::kColumnsFile, std::move(delta.columns));
  return absl::OkStatus();
}

MapImage::StateChanges MapImage::UpdateNodes(const MapImage& last, const Fabric& fabric) {
  const std::span<const Node> nodes = fabric.nodes();
  bool only_states = last.hosts_ && last.nodes_.size() == nodes.size();
  std::vector<const Node*> changed;
  nodes_ = last.nodes_;
  nodes_.resize(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    if (nodes_[index] && *nodes_[index] == nodes[index]) continue;
    only_states = only_states && DiffersOnlyInState(*nodes_[index], nodes[index]);
    nodes_[index] = std::make_shared<const Node>(nodes[index]);
    changed.push_back(&nodes[index]);
  }
  return only_states ? StateChanges(std::move(changed)) : std::nullopt;
}

void MapImage::CompileHosts(const MapImage& last, const Map& map, const StateChanges& changed) {
  const Fabric& fabric = map.fabric;
  if (changed && last.hosts_->IsValidFor(map, *changed)) {
    hosts_ = last.hosts_;
    states_ = last.states_;
    files_.push_back(last.FileOf(layout::kHostsFile));
    for (const Node* node : *changed) SetStates(fabric, *node, *hosts_, states_);
  } else {
    layout::HostsIndex index;
    Add(last, layout::kHostsFile, HostsImage(map, index));
    hosts_ = std::make_shared<const layout::HostsIndex>(std::move(index));
    states_.resize(fabric.end_ports().size());
    for (const Node& node : fabric.nodes()) SetStates(fabric, node, *hosts_, states_);
  }
  Add(last, layout::kStatesFile, layout::StatesImage(map, *hosts_, states_));
}

void MapImage::CompileTables(const MapImage& last, const Map& map, const StateChanges& changed) {
  const std::vector<Column>& columns = map.routing.routes.columns;
  if (changed) {
    tables_.switches = last.tables_.switches;
    tables_.cables = last.tables_.cables;
    tables_.columns = columns;
    for (const Node* node : *changed) {
      if (node->IsSwitch()) tables_.SetCables(map.fabric, *map.fabric.RowOf(node->guid));
    }
  } else {
    tables_ = layout::Tables(map.fabric, columns);
  }
  std::optional<layout::Overlay> overlay = last.tables_base_.Differences(
      tables_, last.tables_.columns, last.overlay_, DeltaLimits(map).entries);
  if (overlay) {
    files_.push_back(last.FileOf(layout::kTablesFile));
    tables_base_ = last.tables_base_;
    overlay_ = *std::move(overlay);
  } else {
    Add(last, layout::kTablesFile, TablesImage(tables_));
    tables_base_ = layout::TablesBase(files_.back().bytes);
  }
  Add(last, layout::kOverlayFile, OverlayImage(map, overlay_));
}

}  // namespace mapperd
