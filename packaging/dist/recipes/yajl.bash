# The parser and the generator.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

mkdir "$OUT/include/yajl"
cp src/api/*.h "$OUT/include/yajl"
sed -i 's/__attribute__ *((visibility("default")))//' src/api/yajl_common.h \
    "$OUT/include/yajl/yajl_common.h"
library yajl src/yajl{,_alloc,_buf,_encode,_gen,_lex,_parser,_tree}.c -I"$OUT/include"
