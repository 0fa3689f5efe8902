tally_folders(${CMAKE_CURRENT_SOURCE_DIR})
tally_needs(libcrypto libxxhash yajl)

# Some builds of xxHash can choose the processor's widest vectors at run time.
include(CheckLibraryExists)
check_library_exists(xxhash XXH3_64bits_withSeed_dispatch "" TALLY_XXHASH_DISPATCHES)
if(TALLY_XXHASH_DISPATCHES)
  tally_defines(TALLY_XXHASH_DISPATCHES)
endif()
