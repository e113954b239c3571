mapperd_library(commit DEPS routing tree verify)
