// mapctl help, and --help.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tools/mapctl/cli/syntax.h"

namespace mapperd::mapctl {

void PrintOverview();
void PrintHelp(const Command& command);
Result RunHelp(const Options& options);

std::string Usage(const Command& command);  // "mapctl route [OPTIONS] FROM TO".
std::string Alternatives(std::span<const std::string_view> choices);  // "a, b or c".

}  // namespace mapperd::mapctl
