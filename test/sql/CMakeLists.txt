if(NOT TALLY_WITH_SQL)
  return()
endif()

add_library(sql_support STATIC admin.c)
target_link_libraries(sql_support PUBLIC test_support)

add_executable(sql_contract subject.c)
target_link_libraries(sql_contract PRIVATE contract_suite sql_support)
set_target_properties(sql_contract PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
foreach(subject postgres dialect)
  tally_register_test(sql_contract_${subject} COMMAND $<TARGET_FILE:sql_contract> ${subject}
                      WRAP with-postgres LABELS threads)
endforeach()
