mapperd_library(verify SOURCES balance.cc columns.cc disturbance.cc ledger.cc reach.cc report.cc
                               trace.cc transition.cc turns.cc verifier.cc wave.cc wiring.cc
                DEPS fabric)
