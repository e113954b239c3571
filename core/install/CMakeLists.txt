mapperd_library(install_machine DEPS commit)
