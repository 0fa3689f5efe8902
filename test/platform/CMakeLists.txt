# The contract suite and the server's ordinary work, again on src/platform/posix. Its objects come
# before the static libraries on the link line, so the linker takes none of src/platform/linux. A
# function that only Linux has would pull one in, and fail as a duplicate.
if(NOT TALLY_PLATFORM STREQUAL linux OR NOT TALLY_WITH_EMBEDDED OR TALLY_SANITIZE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/platform/posix/*.c)
add_library(tally_posix OBJECT ${sources})
target_include_directories(tally_posix PRIVATE ${PROJECT_SOURCE_DIR}/src)

add_executable(contract_on_posix ../contract/embedded.c)
target_link_libraries(contract_on_posix PRIVATE tally_posix contract_suite test_support)
tally_register_test(contract_posix COMMAND $<TARGET_FILE:contract_on_posix> file)

if(TARGET tally_server)
  add_executable(tally_on_posix $<TARGET_OBJECTS:tally>)
  target_link_libraries(tally_on_posix PRIVATE tally_posix tally_server)
  set_target_properties(tally_on_posix PROPERTIES OUTPUT_NAME tally)
  tally_pytest(server_posix SOURCES ../server/test_events.py ../server/test_access.py)
  set_property(TEST server_posix APPEND PROPERTY ENVIRONMENT
               TALLY_BUILD=${CMAKE_CURRENT_BINARY_DIR})
endif()
