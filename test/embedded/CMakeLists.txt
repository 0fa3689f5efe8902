# What only the embedded engine promises, as claims in the contract suite's words.
if(NOT TALLY_WITH_EMBEDDED)
  return()
endif()

add_executable(test_embedded ../contract/embedded.c gaps.c
  test_open.c test_check.c test_index.c test_processes.c)
target_link_libraries(test_embedded PRIVATE contract_harness)
set_target_properties(test_embedded PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
tally_register_test(test_embedded COMMAND $<TARGET_FILE:test_embedded> file)

tally_test(test_cache SOURCES test_cache.c LABELS threads)
tally_test(test_readahead SOURCES test_readahead.c)
