add_library(dynamodb_service OBJECT service.c)
target_link_libraries(dynamodb_service PUBLIC test_support)

add_executable(contract_dynamodb subject.c)
target_link_libraries(contract_dynamodb PRIVATE contract_suite dynamodb_service test_support)
set_target_properties(contract_dynamodb PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                   ${PROJECT_BINARY_DIR}/test)
tally_register_test(contract_dynamodb COMMAND $<TARGET_FILE:contract_dynamodb> ministack
                    WRAP with-ministack LABELS threads)
