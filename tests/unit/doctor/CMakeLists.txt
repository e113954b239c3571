mapperd_test(doctor_test LABEL unit SOURCES command_test.cc diagnosis_test.cc ../mapctl/mapctl_test.cc
             DEPS api doctor sim)
add_dependencies(doctor_test mapctl)
