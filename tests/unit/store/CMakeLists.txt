mapperd_library(test_maps SOURCES maps.cc DEPS routing)
# Objects, since nothing refers to a test by name and the linker would leave it in an archive.
add_library(store_contract OBJECT contract_test.cc)
target_link_libraries(store_contract PUBLIC store test_files test_maps GTest::gmock)
target_compile_options(store_contract PRIVATE -O1)
mapperd_test(store_test LABEL unit
             SOURCES codec_test.cc folders_test.cc sqlite_store_test.cc
             DEPS store_contract)
target_sources(store_test PRIVATE report_codec_test.cc)
