find_package(ZLIB REQUIRED)

# They share one scope, in this order.
set(scripts model.js search.js trace.js state.js focus.js scene.js pen.js annotate.js paint.js
            dom.js legend.js panel.js pointer.js main.js)
list(TRANSFORM scripts PREPEND page/ OUTPUT_VARIABLE script_files)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/page.cc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} "-DSCRIPTS=${scripts}" -P ../embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/page
  DEPENDS embed.cmake page/page.html page/page.css ${script_files}
  VERBATIM)

mapperd_library(draw SOURCES layout.cc load.cc ${embedded} DEPS routing verify)
target_sources(mapctl PRIVATE command.cc)
target_link_libraries(mapctl PRIVATE draw mapfile ZLIB::ZLIB)
