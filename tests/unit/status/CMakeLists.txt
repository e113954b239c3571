mapperd_test(status_test LABEL unit THREADED DEPS sim status)
# Under ASan, GCC 12 reports this inside std::regex (GCC bug 105616).
target_compile_options(status_test PRIVATE -Wno-maybe-uninitialized)
target_compile_definitions(status_test PRIVATE DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")
