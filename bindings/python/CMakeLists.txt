# tally._native, with the library linked in. It keeps to Python's stable ABI, so one wheel serves
# 3.10 and all that follow.

if(NOT SKBUILD)
  set(Python_ROOT_DIR ${TALLY_VENV})
endif()
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs the headers of Python 3.10 or later. "
                      "On Debian and Ubuntu: sudo apt-get install python3-dev")
endif()

add_library(
  tally_python MODULE native/append.c native/call.c native/convert.c native/decisions.c native/errors.c
  native/handle.c native/module.c native/offload.c native/runner.c native/read.c
  native/registers.c native/scratch.c native/sql.c native/store.c native/thread.c)
target_link_libraries(tally_python PRIVATE tally_internal Python::Module)
target_compile_definitions(tally_python PRIVATE Py_LIMITED_API=0x030A0000)
set_target_properties(tally_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so)
tally_export_only(tally_python PyInit__native)

if(SKBUILD)
  install(TARGETS tally_python DESTINATION tally)
  if(TARGET tally)
    add_dependencies(tally_python tally)
    install(TARGETS tally DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endif()
endif()
