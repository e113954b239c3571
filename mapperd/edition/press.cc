#include "mapperd/edition/press.h"

#include <algorithm>

#include "mapperd/edition/hosts_image.h"
#include "mapperd/edition/patch.h"
#include "mapperd/edition/shelved.h"
#include "mapperd/edition/tables_image.h"
#include "mapperd/store/codec.h"

namespace mapperd {
namespace edition {
namespace {

// Every node rewrites the overlay and the delta at each epoch, and a new base only once. Past this
// many bytes in either, the base is worth its cost.
std::size_t DriftLimit(const Map& map) {
  constexpr std::size_t kBytesPerNode = 256;
  const Routes& routes = map.routing.routes;
  const std::size_t size =
      routes.switches.size() * routes.columns.size() + kBytesPerNode * map.fabric.nodes().size();
  return std::clamp<std::size_t>(size / 48, 4 << 10, 1 << 20);
}

// Each stage starts from what `last` holds, where an empty print stands for none.
class Printed final : public Print {
 public:
  const Digest& digest() const override { return digest_; }
  const std::string& patch() const override { return patch_; }
  std::string Whole() const override { return MakePatch({}, parts_); }

  absl::Status Follow(const Printed& last, const Map& map) {
    // First, since it checks the map.
    if (absl::Status printed = PrintDelta(last, map); !printed.ok()) return printed;
    PrintTables(last, map, PrintHosts(last, map));
    std::vector<layout::File> files(parts_.size());
    std::ranges::transform(parts_, files.begin(), &Part::file);
    digest_ = DigestOf(files);
    patch_ = MakePatch(last.parts_, parts_);
    return absl::OkStatus();
  }

  absl::Status Resume(const Shelved& edition) {
    absl::StatusOr<std::vector<Part>> parts = edition.ReadAll();
    if (!parts.ok()) return parts.status();
    parts_ = *std::move(parts);
    digest_ = edition.digest();
    // What only a newer release can read is printed anew.
    if (absl::StatusOr<Map> base = DecodeMap(PartOf(layout::kBaseFile).bytes); base.ok()) {
      base_ = std::make_shared<const Map>(*std::move(base));
      base_is_decoded_ = true;
    }
    tables_ = layout::TablesBase(PartOf(layout::kTablesFile).bytes);
    return absl::OkStatus();
  }

 private:
  Part PartOf(layout::FileKind kind) const {
    const auto part = std::ranges::find(parts_, kind, [](const Part& p) { return p.file.kind; });
    return part == parts_.end() ? Part{} : *part;
  }

  absl::Status PrintDelta(const Printed& last, const Map& map) {
    // With other rows, every column would have to be reshaped at each epoch.
    if (last.base_ && last.base_->routing.routes.switches == map.routing.routes.switches) {
      absl::StatusOr<std::string> delta = CheckAndEncodeBareDelta(*last.base_, map);
      if (!delta.ok()) return delta.status();
      if (delta->size() <= DriftLimit(map)) {
        base_ = last.base_is_decoded_ ? SharingWith(map, last.base_) : last.base_;
        parts_ = {last.PartOf(layout::kBaseFile), MakePart(layout::kDeltaFile, *std::move(delta))};
        return absl::OkStatus();
      }
    }
    absl::StatusOr<std::string> base = CheckAndEncodeMap(map);
    if (!base.ok()) return base.status();
    absl::StatusOr<std::string> delta = CheckAndEncodeBareDelta(map, map);
    if (!delta.ok()) return delta.status();
    base_ = std::make_shared<const Map>(map);
    parts_ = {MakePart(layout::kBaseFile, *std::move(base)),
              MakePart(layout::kDeltaFile, *std::move(delta))};
    return absl::OkStatus();
  }

  // An equal map that has the pointers of `map` where it can, so that comparing them is quick.
  static std::shared_ptr<const Map> SharingWith(const Map& map, std::shared_ptr<const Map> base) {
    const absl::StatusOr<std::string> back = CheckAndEncodeBareDelta(map, *base);
    absl::StatusOr<Map> shared = back.ok() ? ApplyBareDelta(map, *back) : back.status();
    return shared.ok() ? std::make_shared<const Map>(*std::move(shared)) : std::move(base);
  }

  // Returns the ports' states, in the order of the file.
  std::vector<std::uint8_t> PrintHosts(const Printed& last, const Map& map) {
    std::vector<std::uint8_t> by_end;
    layout::HostsSource source(map, by_end);
    if (last.hosts_ && last.hosts_->source == source) {
      hosts_ = last.hosts_;
      parts_.push_back(last.PartOf(layout::kHostsFile));
    } else {
      layout::HostsImage image = layout::MakeHostsImage(map.fabric, source);
      hosts_ = std::make_shared<const Hosts>(Hosts{std::move(source), std::move(image.ends)});
      const Part old = last.PartOf(layout::kHostsFile);
      parts_.push_back(
          old.bytes == image.bytes ? old : MakePart(layout::kHostsFile, std::move(image.bytes)));
    }
    std::vector<std::uint8_t> states;
    states.reserve(by_end.size());
    for (const std::uint32_t end : hosts_->ends) states.push_back(by_end[end]);
    return states;
  }

  void PrintTables(const Printed& last, const Map& map, std::span<const std::uint8_t> states) {
    const layout::Tables tables(map);
    std::optional<layout::Overlay> overlay =
        last.tables_.Differences(tables, last.overlay_, DriftLimit(map));
    if (overlay) {
      parts_.push_back(last.PartOf(layout::kTablesFile));
      tables_ = last.tables_;
      overlay_ = *std::move(overlay);
    } else {
      parts_.push_back(MakePart(layout::kTablesFile, layout::TablesImage(tables)));
      tables_ = layout::TablesBase(parts_.back().bytes);
      overlay_ = {.columns = tables.columns};
    }
    parts_.push_back(MakePart(layout::kOverlayFile, layout::OverlayImage(map, overlay_, states)));
  }

  struct Hosts {
    layout::HostsSource source;
    std::vector<std::uint32_t> ends;
  };

  std::vector<Part> parts_;
  Digest digest_{};
  std::string patch_;
  std::shared_ptr<const Map> base_;
  bool base_is_decoded_ = false;
  std::shared_ptr<const Hosts> hosts_;
  layout::TablesBase tables_;  // Points into one of the parts.
  layout::Overlay overlay_;
};

}  // namespace
}  // namespace edition

using edition::Printed;

absl::StatusOr<std::shared_ptr<const Print>> PrintMap(const Print* last, const Map& map) {
  const Printed nothing;
  auto print = std::make_shared<Printed>();
  const absl::Status status =
      print->Follow(last ? dynamic_cast<const Printed&>(*last) : nothing, map);
  if (!status.ok()) return status;
  return print;
}

absl::StatusOr<std::shared_ptr<const Print>> Reprint(const Edition& edition) {
  auto print = std::make_shared<Printed>();
  if (absl::Status read = print->Resume(edition::Shelved::Of(edition)); !read.ok()) return read;
  return print;
}

}  // namespace mapperd
