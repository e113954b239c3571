// mapctl doctor: prints the findings. The checks themselves are in core/doctor.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "absl/strings/ascii.h"
#include "core/util/counting.h"
#include "tools/mapctl/doctor/examine.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

constexpr std::size_t kFirstFew = 5;
constexpr double kGainWorthHaving = 0.05;

// Advice does not affect the exit status, since it may describe something that the site intends.
bool IsFine(const Diagnosis& diagnosis) {
  return std::ranges::all_of(diagnosis.findings, [](const Finding& finding) {
    return finding.severity == Finding::Severity::kAdvice;
  });
}

Json FindingJson(const Fabric& fabric, const Finding& finding) {
  const auto cable = [&](PortId end) {
    return Json{{"a", ToJson(fabric, end)}, {"b", ToJson(fabric, *fabric.Find(end)->peer)}};
  };
  const auto node = [&](Guid guid) {
    return Json{{"guid", guid}, {"name", DisplayName(fabric, guid)}};
  };
  return With(
      JSON_OF(finding, severity, kind, summary, next_step),
      {{"cables", ArrayOf(finding.cables, cable)}, {"nodes", ArrayOf(finding.nodes, node)}});
}

Json ExaminationJson(const Examination& it) {
  Json json = {
      {"epoch", it.map.epoch},
      {"ok", IsFine(it)},
      {"findings", ArrayOf(it.findings, FindingJson, it.map.fabric)},
      {"unchecked", it.unchecked},
      {"notes", it.notes},
      {"host_pairs", it.host_pairs},
      {"balance", Json{{"present", it.balance}, {"attainable", it.attainable}, {"gain", it.gain}}}};
  return With(std::move(json), Count(it.map.fabric));
}

std::string GainText(const Balance& gain, Mode mode) {
  const auto [least, most] = std::minmax(gain.random, gain.shift);
  std::string text = fmt::format("{:+}% random, {:+}% shift", std::lround(100 * gain.random),
                                 std::lround(100 * gain.shift));
  if (most < kGainWorthHaving || least <= -kGainWorthHaving) return text;
  return text + (mode == Mode::kRoute
                     ? "; `mapctl rebalance --dry-run` shows what would move"
                     : "; `mapctl plan` shows those routes, and route mode installs them");
}

void PrintSummary(const Examination& it) {
  TextTable table;
  table.Add("Fabric", Text(Count(it.map.fabric)));
  if (it.host_pairs) table.Add("Routes", Text(*it.host_pairs));
  table.Add("Balance",
            fmt::format("{}{} with {} (1 is best)", it.balance ? Text(*it.balance) + " now; " : "",
                        Text(it.attainable),
                        it.map.mode == Mode::kRoute ? "new routes" : "mapperd's routes"));
  if (it.gain) table.Add("Gain", GainText(*it.gain, it.map.mode));
  for (const Diagnosis::Gap& gap : it.unchecked) {
    table.Add("Not checked", Styled(Style::kFaint, gap.check + ": " + gap.reason));
  }
  for (const std::string& note : it.notes) table.Add("Note", note);
  table.Print();
}

// `group` has one severity and one kind. Adjacent findings with the same next step share one
// "Next:" line.
void PrintGroup(std::span<const Finding> group, bool all) {
  constexpr std::array kStyles = {Style::kBad, Style::kWarning, Style::kStrong};
  const Finding& first = group.front();
  PrintLine();
  PrintStyled(
      {{kStyles[Raw(first.severity)], absl::AsciiStrToUpper(std::string(ToString(first.severity)))},
       " " + first.kind,
       group.size() > 1 ? " (" + WithCommas(group.size()) + ")" : ""});
  const std::size_t shown = all || group.size() <= kFirstFew + 1 ? group.size() : kFirstFew;
  for (std::size_t i = 0; i < shown; ++i) {
    const bool is_last = i + 1 == shown;
    PrintLine("  {}", group[i].summary);
    if (is_last && shown < group.size()) {
      PrintStyled({{Style::kFaint, fmt::format("  and {} more; --all lists them",
                                               WithCommas(group.size() - shown))}});
    }
    if (is_last || group[i + 1].next_step != group[i].next_step) {
      PrintStyled({{Style::kStrong, "  Next: "}, group[i].next_step});
    }
  }
}

void PrintFindings(std::span<const Finding> findings, bool all) {
  for (auto first = findings.begin(); first != findings.end();) {
    const auto last = std::find_if(first, findings.end(), [&](const Finding& finding) {
      return finding.severity != first->severity || finding.kind != first->kind;
    });
    PrintGroup({first, last}, all);
    first = last;
  }
  PrintLine();
  if (findings.empty()) return PrintStyled({{Style::kGood, "No findings."}});
  using enum Finding::Severity;
  const auto count = [&](Finding::Severity severity) {
    return std::ranges::count(findings, severity, &Finding::severity);
  };
  PrintLine("{}: {} critical, {}, {} advice.", Pluralize(findings.size(), "finding"),
            WithCommas(count(kCritical)), Pluralize(count(kWarning), "warning"),
            WithCommas(count(kAdvice)));
}

}  // namespace

Result RunDoctor(const DoctorOptions& options) {
  ASSIGN_OR_RETURN(const Examination examination, Examine(options, options.masters));
  if (options.json) {
    PrintJson(ExaminationJson(examination));
  } else {
    PrintSummary(examination);
    PrintFindings(examination.findings, options.all);
  }
  return IsFine(examination) ? ExitCode::kOk : ExitCode::kFinding;
}

}  // namespace mapperd::mapctl
