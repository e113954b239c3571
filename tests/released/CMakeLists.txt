mapperd_library(released SOURCES released.cc DEPS sim store GTest::gmock)
target_compile_definitions(released PRIVATE MAPPERD_RELEASED_DIR="${CMAKE_CURRENT_SOURCE_DIR}/v1")

mapperd_test(released_test LABEL unit
             SOURCES credentials_test.cc map_files_test.cc port_names_test.cc store_test.cc
                     tree_messages_test.cc
             DEPS agent mapclient mapfile released requests PkgConfig::zstd)
mapperd_test(released_etcd_test LABEL fabric SOURCES etcd_test.cc DEPS released test_candidate)
