# The contract suite and a smoke test of the server, again on src/platform/posix. Its objects come
# before the static libraries on the link line, so the linker takes none of src/platform/linux. A
# function that only Linux has would pull one in, and fail as a duplicate.
if(NOT TALLY_PLATFORM STREQUAL linux OR NOT TALLY_WITH_EMBEDDED OR TALLY_SANITIZE)
  return()
endif()

tally_pytest(macos SOURCES test_macos.py LABELS plain)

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
  tally_pytest(server_posix SOURCES
    ../server/test_events.py::test_of_rivals_one_wins_and_each_receipt_is_its_own
    ../server/test_events.py::test_a_large_append_and_a_large_read_are_whole
    ../server/test_running.py::test_a_client_may_close_its_side_once_it_has_sent_all
    ../server/test_subscriptions.py::test_every_subscriber_gets_each_event_once_and_in_order
    ../server/test_subscriptions.py::test_a_client_that_leaves_frees_its_subscription)
  set_property(TEST server_posix APPEND PROPERTY ENVIRONMENT
               TALLY_BUILD=${CMAKE_CURRENT_BINARY_DIR})
endif()
