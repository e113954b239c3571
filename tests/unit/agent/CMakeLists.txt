mapperd_test(agent_test LABEL unit DEPS agent sim)
