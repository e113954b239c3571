#include "common/mapfile/reader/mapped_map.h"

namespace mapperd::layout {

Opened MappedMap::ReadRoot() {
  const auto stored = root_file.Read<Root>(Kind::kRoot, 0);
  const auto name = stored ? root_file.Read(stored->cluster) : std::nullopt;
  if (!name) return Opened::kDamaged;
  root = *stored;
  cluster = *name;
  return Opened::kOk;
}

Opened MappedMap::OpenListedFiles(const std::filesystem::path& run_dir) {
  for (const auto& [kind, file] : kListedFiles) {
    std::optional<File> listed;
    for (std::uint64_t index = 0; !listed || listed->kind != kind; ++index) {
      listed = root_file.Read<File>(Kind::kFiles, index);
      if (!listed) return Opened::kDamaged;
    }
    const Opened opened = (this->*file).Open((run_dir / FileName(*listed)).c_str());
    if (opened != Opened::kOk) return opened;
  }
  return Opened::kOk;
}

const char* Describe(Opened opened) {
  constexpr std::array kTexts = {
      "success", "there is no map in the run folder: start mapperd, or set MAPPERD_RUN_DIR",
      "the map file is damaged: restart mapperd to write it again",
      "the map file has a newer format: upgrade libmapclient", "a system call failed"};
  static_assert(kTexts.size() == static_cast<std::size_t>(Opened::kSystemError) + 1);
  return kTexts[static_cast<std::size_t>(opened)];
}

std::optional<std::uint32_t> HostStateOf(const MappedMap& map, const Host& host) {
  std::uint32_t best = kHostDown;
  for (std::uint32_t port = host.first_port; port - host.first_port < host.ports; ++port) {
    const auto state = StateOf(map, port);
    const auto is_drained = IsDrained(map, port);
    if (!state || !is_drained) return std::nullopt;
    if (state == kPortActive && !*is_drained) return kHostUp;
    if (state == kPortDown || best == kHostDrained) continue;
    best = *is_drained ? kHostDrained : kHostUnknown;
  }
  return best;
}

}  // namespace mapperd::layout
