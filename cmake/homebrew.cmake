# On a Mac the libraries come from Homebrew, which keeps those that macOS also has off the search
# path. Apple's own SQLite will not do: see embedded_open.

find_program(TALLY_BREW brew HINTS /opt/homebrew/bin /usr/local/bin)
if(TALLY_BREW)
  execute_process(COMMAND ${TALLY_BREW} --prefix OUTPUT_VARIABLE homebrew
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  foreach(formula sqlite curl libpq expat zlib openssl@3)
    list(APPEND CMAKE_PREFIX_PATH ${homebrew}/opt/${formula})
  endforeach()
  list(APPEND CMAKE_PREFIX_PATH ${homebrew})

  # Some formulae's pkg-config files name only a subfolder of this.
  add_compile_options(-idirafter${homebrew}/include)
endif()
