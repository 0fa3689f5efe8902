# The parser and the scanner.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

library pg_query src/pg_query{,_parse,_scan,_split,_outfuncs_json,_outfuncs_protobuf}.c \
    src/postgres/*.c protobuf/pg_query.pb-c.c vendor/protobuf-c/protobuf-c.c \
    -I{.,vendor,src/include,src/postgres/include} -std=gnu11 -fno-strict-aliasing -fwrapv -w -Os
cp pg_query.h "$OUT/include"

# It is cut from PostgreSQL's server, so many of its functions have namesakes in libpq that behave
# differently. Linked statically, one library would call the other's.
llvm-nm --defined-only --extern-only --format=posix "$OUT/lib/libpg_query.a" |
    awk 'NF > 1 && $1 !~ /^_?pg_query_/ { print $1, $1 "_in_pg_query" }' | sort -u >renames
llvm-objcopy --redefine-syms=renames "$OUT/lib/libpg_query.a"
