# Objects, since nothing refers to a test by name and the linker would leave it in an archive.
add_library(store_contract OBJECT contract_test.cc)
target_link_libraries(store_contract PUBLIC sim store GTest::gmock)
mapperd_test_settings(store_contract)
mapperd_test(store_test LABEL unit SOURCES sqlite_store_test.cc DEPS store_contract)
