mapperd_library(safe_waves SOURCES safe_waves.cc DEPS routing verify)
mapperd_library(installer SOURCES bystander.cc installer.cc listener.cc plugins.cc DEPS board host opensm_wire safe_waves)
