// The files of page/, which embed.cmake compiles in.
#pragma once

namespace mapperd::mapctl::draw {

extern const char* const kPageHtml;
extern const char* const kPageStyle;
extern const char* const kPageScript;

}  // namespace mapperd::mapctl::draw
