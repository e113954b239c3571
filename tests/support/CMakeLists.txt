mapperd_library(test_files SOURCES files.cc)
target_compile_definitions(test_files PRIVATE MAPPERD_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                              MAPPERD_BUILD_DIR="${PROJECT_BINARY_DIR}")
