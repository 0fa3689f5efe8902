add_subdirectory(support)

# One suite for every engine, through the public header.
add_subdirectory(contract)

add_subdirectory(examples)

# What the fixtures of conftest.py need in order to run the command on every engine. Under a
# sanitizer they keep to the embedded one; the others have their own tests there.
if(TALLY_WITH_DYNAMODB AND NOT TALLY_SANITIZE)
  list(APPEND engine_servers with-ministack)
endif()
if(TALLY_WITH_SQL AND NOT TALLY_SANITIZE)
  list(APPEND engine_servers with-postgres)
endif()

# These mirror src/.
foreach(part platform base core json transfer embedded aws dynamodb sql cli server)
  add_subdirectory(${part})
endforeach()

# Tally as its users get it.
if(NOT APPLE) # it inspects ELF files and Debian's package
  add_subdirectory(install)
endif()
add_subdirectory(python)
add_subdirectory(node)
add_subdirectory(conformance)
add_subdirectory(console)
add_subdirectory(docs)

if(NOT APPLE) # the benchmarks run on Linux alone
  add_subdirectory(bench)
endif()

# These hunt for what ordinary tests miss.
add_subdirectory(sim)
add_subdirectory(faults)
if(NOT TALLY_SANITIZE STREQUAL "thread")
  add_subdirectory(fuzz)
endif()
