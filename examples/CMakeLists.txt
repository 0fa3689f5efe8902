# Plain users of the public header and the shared library. Each takes a store's URL.
foreach(example demo course_subscriptions unique_names invoice_numbers welcome_letters)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE tally_shared Threads::Threads)
endforeach()

if(TALLY_WITH_SQL)
  add_executable(notes notes.c)
  target_link_libraries(notes PRIVATE tally_shared Threads::Threads)
endif()
