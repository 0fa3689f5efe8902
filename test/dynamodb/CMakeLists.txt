if(NOT TALLY_WITH_DYNAMODB)
  return()
endif()

add_library(dynamodb_harness OBJECT service.c subject.c)
add_library(dynamodb_taps OBJECT specimen.c tap.c)
target_link_libraries(dynamodb_harness PUBLIC contract_harness)
target_link_libraries(dynamodb_taps PUBLIC contract_harness)
target_compile_definitions(dynamodb_taps PUBLIC SPECIMEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

add_executable(contract_dynamodb)
target_link_libraries(contract_dynamodb PRIVATE contract_suite dynamodb_harness)

# What only the DynamoDB engine promises, as claims in the contract suite's words.
add_executable(test_dynamodb test_small.c test_large.c test_kills.c test_cells.c test_client.c
               test_copies.c test_costs.c test_missing.c test_pages.c test_table.c test_restore.c
               test_format.c test_leases.c test_cancellation.c test_rewind.c test_namespaces.c
               test_erasure.c)
add_executable(make_dynamodb_specimen make_specimen.c)
target_link_libraries(test_dynamodb PRIVATE dynamodb_taps dynamodb_harness)
target_link_libraries(make_dynamodb_specimen PRIVATE dynamodb_taps dynamodb_harness)

set_target_properties(contract_dynamodb test_dynamodb make_dynamodb_specimen
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
tally_register_test(contract_dynamodb COMMAND $<TARGET_FILE:contract_dynamodb> ministack
                    WRAP with-ministack LABELS threads)
tally_register_test(test_dynamodb COMMAND $<TARGET_FILE:test_dynamodb> ministack
                    WRAP with-ministack)
tally_test(test_dynamodb_reply SOURCES test_reply.c LINK contract_harness)
