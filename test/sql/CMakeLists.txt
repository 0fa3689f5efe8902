if(NOT TALLY_WITH_SQL)
  return()
endif()

add_library(sql_subject OBJECT admin.c subject.c)
target_link_libraries(sql_subject PUBLIC contract_harness)

add_executable(sql_contract)
target_link_libraries(sql_contract PRIVATE contract_suite)

# What only this engine promises, as claims in the contract suite's words.
add_executable(sql_claims sql_suite.c proxy.c ../embedded/specimen.c
  test_connections.c test_counters.c test_cuts.c test_deletion.c test_dialect.c test_pooler.c test_stalls.c
  test_storage.c test_transactions.c test_upgrade.c test_plans.c test_staging.c
  test_continuations.c test_entries.c test_sharing.c)
target_link_libraries(sql_claims PRIVATE test_history)
target_compile_definitions(sql_claims PRIVATE SPECIMEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

foreach(program sql_contract sql_claims)
  target_link_libraries(${program} PRIVATE sql_subject)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
  tally_register_test(${program}_postgres COMMAND $<TARGET_FILE:${program}> postgres
                      WRAP with-postgres with-pgbouncer LABELS threads)
  tally_register_test(${program}_dialect COMMAND $<TARGET_FILE:${program}> dialect
                      WRAP with-postgres with-pgbouncer LABELS plain)
endforeach()
tally_register_test(sql_contract_pooled COMMAND $<TARGET_FILE:sql_contract> pooled
                    WRAP with-postgres with-pgbouncer LABELS threads)

add_executable(sql_allocations test_allocations.c ../faults/heap.c)
target_link_libraries(sql_allocations PRIVATE sql_subject)
target_compile_definitions(sql_allocations PRIVATE
  EXAMPLE_MIGRATIONS="${PROJECT_SOURCE_DIR}/examples/migrations")
set_target_properties(sql_allocations PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
tally_register_test(sql_allocations COMMAND $<TARGET_FILE:sql_allocations> dialect WRAP with-postgres)
if(TALLY_SANITIZE MATCHES "address|thread")
  set_source_files_properties(../faults/heap.c PROPERTIES COMPILE_DEFINITIONS HEAP_IS_SANITIZED
                                                          COMPILE_OPTIONS -fno-sanitize=all)
endif()

tally_test(sql_config SOURCES test_config.c)
tally_test(sql_script SOURCES test_script.c LINK contract_harness)

if(TALLY_WITH_CLI)
  tally_pytest(sql_commands SOURCES test_migrate.py test_deployed.py test_dsql.py
               WRAP with-postgres with-pgbouncer)
  tally_pytest(sql_migrations SOURCES test_migrate_folders.py test_migrate_history.py
               test_migrate_transactions.py test_migrate_protection.py test_migrate_generated.py
               test_migrate_jobs.py test_dsql_rules.py WRAP with-postgres)
endif()
