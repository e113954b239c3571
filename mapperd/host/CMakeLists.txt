mapperd_library(host SOURCES files.cc threads.cc DEPS fabric Threads::Threads)
target_sources(host PRIVATE folders.cc)
