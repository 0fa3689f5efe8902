# What only the embedded engine promises, as claims in the contract suite's words.
if(NOT TALLY_WITH_EMBEDDED)
  return()
endif()

# The tests that fork come first: under a sanitizer, a fork costs more the more has run.
add_executable(test_embedded ../contract/embedded.c accidents.c gaps.c specimen.c
  test_processes.c test_open_files.c test_crashed_files.c test_read_only.c
  test_open.c test_check.c test_index.c test_conditions.c test_format.c test_erasure.c)
target_compile_definitions(test_embedded PRIVATE SPECIMEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
if(TALLY_PLATFORM STREQUAL linux)
  target_compile_definitions(test_embedded PRIVATE TALLY_TEST_STATFS)
endif()
target_sources(test_embedded PRIVATE test_leaves.c)
add_executable(make_specimen make_specimen.c gaps.c specimen.c)
foreach(program test_embedded make_specimen)
  target_link_libraries(${program} PRIVATE contract_harness)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
endforeach()
tally_register_test(test_embedded COMMAND $<TARGET_FILE:test_embedded> file)

tally_test(test_cache SOURCES test_cache.c LABELS threads)
tally_test(test_apple SOURCES test_apple.c)
tally_test(test_readahead SOURCES test_readahead.c)
