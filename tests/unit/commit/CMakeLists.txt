mapperd_test(commit_test LABEL unit DEPS commit)
