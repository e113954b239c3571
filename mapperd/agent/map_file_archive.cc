#include "mapperd/agent/map_file_archive.h"

#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::size_t kMostPrints = 8;

// A port on its way up differs from any map for a moment, and is no reason to object.
std::optional<std::string> Contradiction(const PortObservation& own,
                                         const PortObservation& mapped) {
  const auto is = [&](PortState here, PortState there) {
    return own.state == here && mapped.state == there;
  };
  if (is(PortState::kActive, PortState::kDown) || is(PortState::kDown, PortState::kActive)) {
    return fmt::format("is {}, not {}", ToString(own.state), ToString(mapped.state));
  }
  if (is(PortState::kActive, PortState::kActive) && own.lid != mapped.lid) {
    return fmt::format("has LID {}, not {}", Raw(own.lid), Raw(mapped.lid));
  }
  return std::nullopt;
}

}  // namespace

MapFileArchive::MapFileArchive(std::unique_ptr<MapFileStore> shelf) : shelf_(std::move(shelf)) {
  if (const auto active = shelf_->active()) editions_[TagOf(active->digest())] = active;
}

absl::Status MapFileArchive::Stage(const Patch& parcel) {
  const auto base = editions_.find(parcel.base);
  if (parcel.base != ShortDigest{} && base == editions_.end()) {
    return absl::DataLossError("the patch is for a map that this node does not have");
  }
  auto edition = shelf_->Stage(parcel.base == ShortDigest{} ? nullptr : base->second.get(),
                               *parcel.patch, parcel.digest);
  if (!edition.ok()) return edition.status();
  editions_[TagOf(parcel.digest)] = *std::move(edition);
  if (parcel.base == ShortDigest{}) whole_ = parcel;
  return absl::OkStatus();
}

void MapFileArchive::KeepOnly(std::span<const ShortDigest> editions) {
  std::erase_if(editions_,
                [&](const auto& entry) { return std::ranges::count(editions, entry.first) == 0; });
}

absl::StatusOr<Patch> MapFileArchive::Whole(ShortDigest edition) {
  if (whole_ && TagOf(whole_->digest) == edition) return *whole_;
  for (const auto& [epoch, printed] : prints_) {
    const MapImage& print = *printed.print;
    if (TagOf(print.digest()) != edition) continue;
    return whole_.emplace(Patch{{}, print.digest(), Share(print.Whole())});
  }
  const auto found = editions_.find(edition);
  if (found == editions_.end()) return absl::NotFoundError("that map is no longer here");
  absl::StatusOr<std::string> patch = found->second->Whole();
  if (!patch.ok()) return patch.status();
  return whole_.emplace(Patch{{}, found->second->digest(), Share(*std::move(patch))});
}

std::optional<Objection> MapFileArchive::Check(ShortDigest edition,
                                               std::span<const PortObservation> sightings) const {
  for (const PortObservation& own : sightings) {
    const std::optional<PortObservation> mapped = editions_.at(edition)->FindPort(own.port);
    if (const auto text = mapped ? Contradiction(own, *mapped) : std::nullopt) {
      return Objection{own.port, fmt::format("port {} {}", ToString(own.port), *text)};
    }
  }
  return std::nullopt;
}

absl::Status MapFileArchive::Activate(const Digest& digest, RootMetadata label) {
  return shelf_->Activate(editions_.at(TagOf(digest)), std::move(label));
}

absl::StatusOr<Patch> MapFileArchive::PrintOf(const std::shared_ptr<const Map>& map,
                                              const Map* previous) {
  if (const auto same = prints_.find(map->epoch);
      same != prints_.end() && same->second.map == map) {
    return Patch{.digest = same->second.print->digest()};
  }
  std::shared_ptr<const MapImage> base;
  for (const auto& [epoch, printed] : prints_) {
    if (epoch <= map->epoch && (!base || printed.map.get() == previous)) base = printed.print;
  }
  if (const auto active = shelf_->active(); !base && active) {
    base = Recompile(*active).value_or(nullptr);
    if (base && shelf_->label().epoch == map->epoch &&
        shelf_->label().changed_at == map->changed_at) {
      prints_[map->epoch] = {map, base};
      return Patch{.digest = base->digest()};
    }
  }
  const absl::StatusOr<std::shared_ptr<const MapImage>> print = CompileMap(base.get(), *map);
  if (!print.ok()) return print.status();
  prints_[map->epoch] = {map, *print};
  if (prints_.size() > kMostPrints) prints_.erase(std::next(prints_.begin()));
  return Patch{base ? TagOf(base->digest()) : ShortDigest{}, (*print)->digest(),
               Share((*print)->patch())};
}

}  // namespace mapperd
