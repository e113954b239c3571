mapperd_test(coordinator_test LABEL unit THREADED DEPS coordinator sim)
target_compile_definitions(coordinator_test
                           PRIVATE MAPPERD_UNIT_FILE="${PROJECT_SOURCE_DIR}/deploy/systemd/daemon.service.in")
