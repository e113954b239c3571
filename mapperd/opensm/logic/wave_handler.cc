#include "mapperd/opensm/logic/wave_handler.h"

#include <algorithm>

#include "mapperd/opensm/protocol/plugin_connection.h"

namespace mapperd::opensm {
namespace {

std::vector<PortNum> PortNumbersOf(const std::string& bytes) {
  const auto* first = reinterpret_cast<const PortNum*>(bytes.data());
  return {first, first + bytes.size()};
}

SwitchPaths PathsOf(const ToPlugin::Wave& wave) {
  SwitchPaths paths;
  paths.reserve(wave.paths_size());
  for (const ToPlugin::SwitchPath& sent : wave.paths()) {
    SwitchPath& path = paths[Guid{sent.node()}];
    for (const char port : sent.directed_route()) path.route.push_back(static_cast<PortNum>(port));
    path.is_live = sent.is_live();
    for (const std::uint16_t block : sent.suspect_blocks()) path.suspect_blocks.push_back(block);
    path.unlinked_ports = PortNumbersOf(sent.unlinked_ports());
  }
  return paths;
}

}  // namespace

void WaveHandler::Accept(const ToPlugin::Wave& wave) {
  wave_ = Wave{.routes = ApplyPatch(tables_.routes(), wave.patch()),
               .paths = std::make_shared<const SwitchPaths>(PathsOf(wave)),
               .inactive_ports = Unpack(wave.inactive_ports()),
               .assumes_inactive = wave.assumes_inactive(),
               .is_empty = wave.patch().columns().empty() && !wave.patch().has_shape(),
               .is_last = wave.position() == ToPlugin::Wave::POSITION_LAST};
  std::ranges::sort(wave_->inactive_ports);
  wave_->message.set_generation(wave.generation());
  wave_->message.set_position(wave.position());
  if (wave.has_multicast()) *wave_->message.mutable_multicast() = wave.multicast();
  if (wave.position() != ToPlugin::Wave::POSITION_UNKNOWN) return;
  // A daemon of release 0.1 sends an empty wave if the switches hold its map. It also sends one to
  // rewrite suspect blocks, and after a failure.
  wave_->is_last = wave_->is_empty && !last_failed_ &&
                   std::ranges::all_of(wave.paths(), [](const ToPlugin::SwitchPath& path) {
                     return path.suspect_blocks().empty();
                   });
}

std::optional<WaveHandler::Answer> WaveHandler::Advance(const Context& context) {
  Wave& wave = *wave_;
  if (context.generation != wave.message.generation() || !wave.routes) {
    writer_.Abandon();
    wave_.reset();
    Answer answer;
    answer.written.set_stale(true);
    return answer;
  }
  if (!wave.has_started) {
    std::set<Guid> outdated = wave.is_empty
                                  ? std::set<Guid>()
                                  : gate_.new_links().FindOutdated(*wave.paths, *wave.routes);
    if (wave.assumes_inactive) outdated.merge(gate_.new_links().FindActivated(wave.inactive_ports));
    if (!outdated.empty()) return Refuse(outdated);
    wave.has_started = true;
    const std::set<Guid> in_the_way = multicast_.BeforeWave(
        wave.message,
        {tables_.routes(), tables_.WithUnconfirmedWrites(*wave.routes), tables_.NeverRead(),
         tables_.to_read(), wave.paths.get(), gate_.new_links().FindUnmapped(*wave.paths)});
    if (!in_the_way.empty() && !wave.is_empty) return Refuse(in_the_way);
    return std::nullopt;  // That call may have waited, so the context may be out of date.
  }
  if (!writer_.is_writing()) {
    // OpenSM writes every block when it first brings a subnet up. On blank LFTs, any order of
    // writes is safe.
    if (!context.has_routed && IsBlank(tables_.routes())) {
      tables_.Keep(*wave.routes);
      Answer answer = Finish({.in_sync = false});
      answer.needs_routing = !IsBlank(tables_.routes());
      return answer;
    }
    if (!context.has_routed && wave.is_empty) return Finish({.in_sync = false});
    writer_.Start(*wave.routes, *wave.paths);
  }
  std::optional<WriteResult> result = writer_.Advance();
  if (!result) return std::nullopt;
  return Finish(*std::move(result));
}

WaveHandler::Answer WaveHandler::Refuse(const std::set<Guid>& switches) {
  Answer answer;
  answer.written.set_outdated(true);
  for (const Guid node : switches) answer.written.add_failed_switches(Raw(node));
  MakePatch(*wave_->routes, tables_.routes(), *answer.written.mutable_undone());
  last_failed_ = true;
  wave_.reset();
  return answer;
}

WaveHandler::Answer WaveHandler::Finish(WriteResult result) {
  Wave& wave = *wave_;
  Answer answer{.needs_discovery = result.needs_sweep};
  const bool all_written = result.failed.empty();
  if (!all_written) MakePatch(*wave.routes, tables_.routes(), *answer.written.mutable_undone());
  result.failed.merge(multicast_.AfterWave(
      {tables_.routes(), tables_.WithUnconfirmedWrites(), tables_.NeverRead(), tables_.to_read(),
       wave.paths.get(), gate_.new_links().FindUnmapped(*wave.paths)},
      all_written));
  answer.written.set_blocks(result.blocks);
  answer.written.set_in_sync(result.in_sync && result.failed.empty());
  answer.written.set_drifted_blocks(result.drifted_blocks);
  for (const Guid node : result.drifted) answer.written.add_drifted_switches(Raw(node));
  for (const Guid node : result.failed) answer.written.add_failed_switches(Raw(node));
  last_failed_ = !result.failed.empty();
  gate_.OnWave(wave.paths, wave.inactive_ports, wave.is_last && all_written);
  wave_.reset();
  return answer;
}

}  // namespace mapperd::opensm
