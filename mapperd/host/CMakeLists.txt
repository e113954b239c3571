mapperd_library(host SOURCES files.cc threads.cc DEPS fabric Threads::Threads)
