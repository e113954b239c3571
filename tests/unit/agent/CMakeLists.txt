mapperd_test(agent_test LABEL unit DEPS agent sim)

add_test(NAME Sources.NoComparisonDependsOnTheOrderOfAnExchange WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/unsequenced_exchange.sh
                 common core libmapclient mapperd tests tools)
set_tests_properties(Sources.NoComparisonDependsOnTheOrderOfAnExchange PROPERTIES LABELS unit)
