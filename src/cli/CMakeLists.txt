file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(tally ${sources})
target_link_libraries(tally PRIVATE tally_internal)
if(TALLY_WITH_SERVER)
  set_property(SOURCE run/serve.c PROPERTY COMPILE_DEFINITIONS TALLY_WITH_SERVER)
endif()
set_target_properties(tally PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The command writes its own man page and completions, laid out as under PREFIX/share.
function(tally_describe file)
  set(path ${PROJECT_BINARY_DIR}/share/${file})
  cmake_path(GET path PARENT_PATH folder)
  add_custom_command(OUTPUT ${path} DEPENDS tally VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                     COMMAND tally ${ARGN} > ${path})
  target_sources(tally_share PRIVATE ${path})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_target(tally_share ALL)
  tally_describe(man/man1/tally.1 manual)
  tally_describe(bash-completion/completions/tally completion bash)
  tally_describe(zsh/site-functions/_tally completion zsh)
  tally_describe(fish/vendor_completions.d/tally.fish completion fish)
endif()
