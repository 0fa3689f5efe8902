add_subdirectory(history)
