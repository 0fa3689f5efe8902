# What claims are written in: see suite.h.
add_library(contract_harness STATIC main.c fixture.c steps.c words.c model.c upgrade.c)
target_link_libraries(contract_harness PUBLIC test_support)

# Each engine links contract_suite with its own implementation of subject.h.
add_library(contract_suite OBJECT
  test_stores.c test_keys.c test_transactions.c test_counters.c test_races.c test_decisions.c
  test_counter_options.c test_subscriptions.c test_checkpoints.c test_entries.c test_transfer.c
  test_backups.c test_erasure.c test_leases.c)
if(NOT TALLY_SANITIZE STREQUAL "thread") # these start no threads
  target_sources(contract_suite PRIVATE
    test_events.c test_limits.c test_reads.c test_conditions.c test_random.c test_large_queries.c
    test_snapshots.c test_summaries.c)
endif()
target_link_libraries(contract_suite PUBLIC contract_harness)

if(TALLY_WITH_EMBEDDED)
  add_executable(contract_embedded embedded.c)
  target_link_libraries(contract_embedded PRIVATE contract_suite test_support)
  set_target_properties(contract_embedded PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                     ${PROJECT_BINARY_DIR}/test)
  tally_register_test(contract_file COMMAND $<TARGET_FILE:contract_embedded> file LABELS threads)
  tally_register_test(contract_memory COMMAND $<TARGET_FILE:contract_embedded> memory)
endif()
