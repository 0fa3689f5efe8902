# The programs that `make bench` runs, built as bench/NAME.

add_library(bench_support STATIC support/data.c support/measure.c)
target_include_directories(bench_support PUBLIC .)
target_link_libraries(bench_support PUBLIC tally_internal m)
add_custom_target(benchmarks)

function(tally_benchmark name)
  add_executable(bench_${name} ${ARGN})
  target_link_libraries(bench_${name} PRIVATE bench_support ${CMAKE_DL_LIBS})
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
  add_dependencies(benchmarks bench_${name})
endfunction()

tally_benchmark(driver driver/main.c driver/workloads.c driver/tally_library.c
                driver/tally_server.c)
tally_benchmark(decisions decisions/forked.c decisions/work.c)
tally_benchmark(delivery delivery.c)
tally_benchmark(disk disk.c)
tally_benchmark(import import.c)
tally_benchmark(tag_read tag_read.c)

if(TALLY_WITH_DYNAMODB)
  tally_benchmark(simulated simulated.c)
  target_link_libraries(bench_simulated PRIVATE sim_world)
  tally_benchmark(simulated_load simulated_load.c)
  target_link_libraries(bench_simulated_load PRIVATE sim_world)
  tally_benchmark(simulated_decisions decisions/simulated.c decisions/work.c)
  target_link_libraries(bench_simulated_decisions PRIVATE sim_world)
endif()
if(TALLY_WITH_SQL)
  tally_benchmark(hot_counter hot_counter.c)
endif()
