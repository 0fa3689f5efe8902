# Without extensions. Debian ships no amalgamation, so this machine's compiler and Tcl make it.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

env -i PATH="$PATH" sh -c './configure --disable-tcl --disable-readline && make sqlite3.c'
options=(-DSQLITE_THREADSAFE=1 -DSQLITE_DEFAULT_MEMSTATUS=0 -DSQLITE_ENABLE_LOCKING_STYLE=0
    -DSQLITE_OMIT_{DEPRECATED,LOAD_EXTENSION,SHARED_CACHE} -DHAVE_{USLEEP,LOCALTIME_R})
if [[ $HOST == *-linux-* ]]; then
    options+=(-DHAVE_FDATASYNC=1)
fi
library sqlite3 sqlite3.c "${options[@]}"
cp sqlite3.h "$OUT/include"
