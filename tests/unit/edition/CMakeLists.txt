mapperd_test(edition_test LABEL unit SOURCES press_test.cc shelf_test.cc
             DEPS edition mapclient test_files test_maps)
