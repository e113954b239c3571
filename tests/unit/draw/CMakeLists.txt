mapperd_library(test_drawn SOURCES drawn.cc DEPS codec routing sim GTest::gtest)
add_dependencies(test_drawn mapctl)
mapperd_test(draw_test LABEL unit SOURCES draw_test.cc DEPS draw test_drawn)
mapperd_test(page_test LABEL fabric SOURCES browser.cc page_test.cc DEPS test_drawn verify)
