mapperd_test(mapctl_test LABEL unit DEPS api launchers mapfile prove sim)
add_dependencies(mapctl_test mapctl man_pages)
