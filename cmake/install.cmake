# What `make install` installs. No file holds its own prefix, so the tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Sets `out` to the linker flags of the libraries that this build uses.
function(tally_needed_flags out)
  get_target_property(needs tally_objects INTERFACE_LINK_LIBRARIES)
  foreach(need ${needs})
    if(need MATCHES "^PkgConfig::(.*)")
      list(APPEND flags ${${CMAKE_MATCH_1}_LDFLAGS})
    elseif(need STREQUAL Threads::Threads)
      list(APPEND flags -pthread)
    elseif(IS_ABSOLUTE ${need})
      list(APPEND flags ${need})
    elseif(NOT need MATCHES "^::@") # CMake's note of the folder that added it
      list(APPEND flags -l${need})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES flags)
  set(${out} ${flags} PARENT_SCOPE)
endfunction()

tally_needed_flags(needed_flags)

# Hidden symbols in an ordinary archive would still clash with a program's own, such as buffer_put.
# So the static library is one object, linked in advance, in which they are local. Apple's linker
# makes them so by itself.
if(NOT APPLE)
  set(localize COMMAND ${CMAKE_OBJCOPY} --localize-hidden tally.o)
endif()
add_custom_command(
  OUTPUT tally.o DEPENDS tally_objects $<TARGET_OBJECTS:tally_objects> VERBATIM COMMAND_EXPAND_LISTS
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o tally.o $<TARGET_OBJECTS:tally_objects>
  ${localize})
add_library(tally_static STATIC tally.o)
target_link_libraries(tally_static INTERFACE ${needed_flags})
set_target_properties(tally_static PROPERTIES OUTPUT_NAME tally EXPORT_NAME static LINKER_LANGUAGE C)
set_target_properties(tally_shared PROPERTIES EXPORT_NAME tally)

install(TARGETS tally_shared tally_static EXPORT tally
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/tally/tally.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tally)
install(FILES LICENSE TYPE DOC)

if(TALLY_WITH_SQL)
  install(FILES include/tally/sql.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tally)
endif()
if(TARGET tally)
  install(TARGETS tally)
endif()
if(TARGET tally_share)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ TYPE DATA)
endif()

# The CMake package. Within a soname the interface only grows, so a later release will do.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tally)
write_basic_package_version_file(tally-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tally NAMESPACE tally:: FILE tally-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/tally-config-version.cmake DESTINATION ${package_folder})

# pkg-config's file. Requires.private would make users of the shared library install the headers of
# all that it needs.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN needed_flags " " private_flags)
configure_file(packaging/tally.pc.in tally.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tally.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
