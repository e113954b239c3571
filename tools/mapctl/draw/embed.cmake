# Writes OUTPUT, which defines the constants of html.h. Run with -P, in the folder of the page's
# files; SCRIPTS lists those that form its one script.
file(READ page.html html)
file(READ page.css style)
foreach(name IN LISTS SCRIPTS)
  file(READ ${name} part)
  string(APPEND script "${part}\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"tools/mapctl/draw/page.h\"
namespace mapperd::mapctl::draw {
const char* const kPageHtml = R\"embedded(${html})embedded\";
const char* const kPageStyle = R\"embedded(${style})embedded\";
const char* const kPageScript = R\"embedded(${script})embedded\";
}
")
