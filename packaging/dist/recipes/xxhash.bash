# On x86-64 it picks the processor's widest vectors at run time.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

files=(xxhash)
if [[ $HOST == x86_64-* ]]; then
    files+=(xxh_x86dispatch)
fi
library xxhash "${files[@]/%/.c}" -DXXH_DISPATCH_AVX512=0
cp "${files[@]/%/.h}" "$OUT/include"
