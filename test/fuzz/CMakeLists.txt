# Each target is linked with libFuzzer for `make fuzz`. In other builds driver.c takes its place, and
# the target is a test of that many seeded mutations.

add_library(fuzz_support STATIC fuzz.c)
target_link_libraries(fuzz_support PUBLIC tally_internal)
if(TALLY_SANITIZE MATCHES fuzzer)
  target_link_options(fuzz_support PUBLIC -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE driver.c)
  target_link_libraries(fuzz_support PUBLIC test_support)
endif()

add_custom_target(fuzzers)

function(tally_fuzzer name runs)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support ${ARGN})
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
  add_dependencies(fuzzers fuzz_${name})
  tally_register_test(fuzz_${name} COMMAND $<TARGET_FILE:fuzz_${name}>
                      ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name} ${runs})
endfunction()

tally_fuzzer(events 20000)
tally_fuzzer(query 20000)
tally_fuzzer(chunk 20000)
tally_fuzzer(index 250)
tally_fuzzer(leaf 5000)
tally_fuzzer(export 250)
tally_fuzzer(migration 1000)
tally_fuzzer(url 5000)
tally_fuzzer(postings 20000)
tally_fuzzer(items 10000)
if(TARGET sim_world)
  tally_fuzzer(replies 300 sim_world)
endif()
