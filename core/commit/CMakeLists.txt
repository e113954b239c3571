mapperd_library(commit DEPS handover routing tree verify)
