mapperd_test(handover_test LABEL unit
             SOURCES judge_test.cc lane_survey_test.cc preflight_test.cc repair_watch_test.cc
                     replacement_test.cc ../mapctl/mapctl_test.cc
             DEPS api doctor install_machine sim)
add_dependencies(handover_test mapctl)
