add_subdirectory(history)

# The simulator has one thread, and switches stacks in a way that macOS has given up.
if(NOT TALLY_WITH_DYNAMODB OR APPLE OR TALLY_SANITIZE STREQUAL "thread")
  return()
endif()

pkg_check_modules(zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)

# Virtual time, processes, their network and the model of DynamoDB.
add_library(
  sim_world STATIC
  world/fiber.c world/network.c world/process.c world/world.c
  model/capacity.c model/condition.c model/expression.c model/json.c model/pages.c model/reads.c
  model/request.c model/service.c model/table.c model/transactions.c model/update.c model/value.c
  model/wire.c model/writes.c)
target_link_libraries(sim_world PUBLIC test_support PkgConfig::zlib)

tally_test(sim_model SOURCES model/test_model.c LINK sim_world)

add_executable(sim_model_pipe model/pipe.c)
target_link_libraries(sim_model_pipe PRIVATE sim_world)
tally_pytest(sim_model_against_ministack SOURCES model/test_against_ministack.py
             WRAP with-ministack LABELS plain)

# The workload, and the verification of a run.
add_library(sim_run STATIC run/actions.c run/calm.c run/counters.c run/erasures.c
                           run/input.c run/layout.c run/leases.c run/plan.c
                           run/namespaces.c
                           run/restores.c run/runners.c run/sharing.c run/simulate.c run/snapshots.c run/stalls.c
                           run/transfer.c run/continuations.c run/waking.c)
target_compile_definitions(sim_run PRIVATE STREAM_FILTER_FILE="${PROJECT_SOURCE_DIR}/docs/stream-filter.json")
target_link_libraries(sim_run PUBLIC sim_world test_history)

add_executable(simulator run/main.c)
target_link_libraries(simulator PRIVATE sim_run)

tally_test(sim_seeds SOURCES test_seeds.c LINK sim_run)
tally_test(sim_costs SOURCES test_costs.c LINK sim_world)
tally_test(sim_crowds SOURCES test_crowds.c LINK sim_world)
tally_test(sim_deciders SOURCES test_deciders.c LINK sim_world)
tally_pytest(sim_planted SOURCES planted/test_planted.py LABELS plain)
