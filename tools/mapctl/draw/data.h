// The JSON that tells the page about a fabric. docs/draw.md lists the fields.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "core/doctor/diagnosis.h"
#include "tools/mapctl/json.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl::draw {

struct Subject {
  std::string title;
  RoutedMap routed;
  Diagnosis diagnosis;
  std::optional<std::pair<Guid, Guid>> route;  // The end ports whose route the page opens with.
};

// Equal subjects give equal data.
Json PageData(const Subject& subject);

}  // namespace mapperd::mapctl::draw
