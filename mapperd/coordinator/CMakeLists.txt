mapperd_library(decide SOURCES decide.cc findings.cc DEPS routing verify)
mapperd_library(coordinator SOURCES activator.cc advisor.cc clerk.cc coordinator.cc lookout.cc observer.cc
                                    rerouter.cc
                DEPS board decide discovery fabric_text installer consensus)
