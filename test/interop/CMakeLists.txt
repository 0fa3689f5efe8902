# test_interop.py runs with the Python tests, which install the package that it needs.
add_executable(speaker speaker.c)
target_link_libraries(speaker PRIVATE tally_shared)
