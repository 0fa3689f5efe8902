# The judge of histories, for any engine.
add_library(test_history STATIC history.c judge_appends.c judge_cells.c judge_log.c judge_reads.c
                                observe.c)
target_link_libraries(test_history PUBLIC test_support)

tally_test(sim_history SOURCES test_history.c LINK test_history)
