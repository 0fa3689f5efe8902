# How every C file is compiled.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_FLAGS_RELEASE -O2)

# Assertions stay on in every build type.
add_compile_options(-UNDEBUG)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(
  -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes
  -Wmissing-prototypes -Wvla -Wno-unused-parameter -Wno-missing-field-initializers
  -fstack-protector-strong)

if(TALLY_DEVELOP)
  add_compile_options(-Werror)

  # The tests of the Node and Python packages build the library again, from a copy of its source.
  # With relative paths and no regard to -Werror, they find this build's objects in the cache.
  find_program(TALLY_CCACHE ccache)
  if(TALLY_CCACHE)
    set(CMAKE_C_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  CCACHE_IGNOREOPTIONS=-Werror ${TALLY_CCACHE})
  endif()
endif()

if(TALLY_SANITIZE)
  add_compile_options(-fsanitize=${TALLY_SANITIZE} -fno-sanitize-recover=all -O1 -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TALLY_SANITIZE})

  # GNU ld takes a third of such a build's time.
  include(CheckLinkerFlag)
  check_linker_flag(C -fuse-ld=lld TALLY_HAS_LLD)
  if(TALLY_HAS_LLD)
    add_link_options(-fuse-ld=lld)
  endif()
endif()
