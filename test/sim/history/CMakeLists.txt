# The checker of histories, for any engine.
add_library(test_history STATIC history.c verify_appends.c verify_registers.c verify_log.c verify_reads.c
                                observe.c)
target_link_libraries(test_history PUBLIC test_support)

tally_test(sim_history SOURCES test_history.c LINK test_history)
