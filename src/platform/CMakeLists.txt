# Each header here has one implementation in linux/ and one in posix/, unless one serves both.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(native linux)
else()
  set(native posix)
endif()
set(TALLY_PLATFORM ${native} CACHE STRING "Which system calls to use: linux or posix")

tally_sources(locks.c memory.c spawn.c)
tally_sources(${TALLY_PLATFORM}/files.c ${TALLY_PLATFORM}/process.c ${TALLY_PLATFORM}/system.c)
