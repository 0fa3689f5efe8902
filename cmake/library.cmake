# libtally. src/ adds its parts with tally_folders(), tally_sources() and tally_needs().
#
# tally_shared exports the public functions alone. tally_internal is the same code with its private
# headers, for the command and for tests.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_library(tally_objects OBJECT)
target_include_directories(tally_objects PUBLIC include src)
target_link_libraries(tally_objects PUBLIC Threads::Threads)

add_library(tally_internal STATIC)
target_link_libraries(tally_internal PUBLIC tally_objects)

add_library(tally_shared SHARED)
target_link_libraries(tally_shared PRIVATE tally_objects)
target_include_directories(tally_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
if(NOT APPLE) # whose linker does this by default
  target_link_options(tally_shared PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(tally_shared PROPERTIES OUTPUT_NAME tally VERSION ${PROJECT_VERSION}
                                              SOVERSION 0)
add_library(tally::tally ALIAS tally_shared)

function(tally_sources)
  target_sources(tally_objects PRIVATE ${ARGN})
endfunction()

# Adds all the C files in and below these folders.
function(tally_folders)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  tally_sources(${sources})
endfunction()

# Whoever builds through pip or npm has no checkout at hand, so the packages are spelled out.
function(tally_explain_missing what)
  set(list build)
  set(command "On Debian and Ubuntu, this installs all that it needs:\n  sudo apt-get install")
  if(APPLE)
    set(list brew_build)
    set(command "With Homebrew, this installs all that it needs:\n  brew install")
  endif()
  file(READ ${PROJECT_SOURCE_DIR}/scripts/setup setup)
  string(REGEX MATCH "\n${list}=\\(([^)]*)" packages "${setup}")
  string(REGEX REPLACE "[ \n]+" " " packages "${CMAKE_MATCH_1}")
  message(FATAL_ERROR "Tally needs ${what}. ${command} ${packages}")
endfunction()

# Takes the names of pkg-config modules.
function(tally_needs)
  foreach(module ${ARGN})
    pkg_check_modules(${module} IMPORTED_TARGET GLOBAL ${module})
    if(NOT ${module}_FOUND)
      tally_explain_missing("the library ${module} and its headers")
    endif()
    target_link_libraries(tally_objects PUBLIC PkgConfig::${module})
  endforeach()
endfunction()

function(tally_defines)
  target_compile_definitions(tally_objects PUBLIC ${ARGN})
endfunction()
