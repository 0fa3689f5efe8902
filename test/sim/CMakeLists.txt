add_subdirectory(history)

if(NOT TALLY_WITH_DYNAMODB)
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

function(sim_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
endfunction()

tally_test(sim_model SOURCES model/test_model.c LINK sim_world)

sim_program(sim_model_pipe model/pipe.c)
target_link_libraries(sim_model_pipe PRIVATE sim_world)
tally_pytest(sim_model_against_ministack SOURCES model/test_against_ministack.py
             WRAP with-ministack LABELS plain)
