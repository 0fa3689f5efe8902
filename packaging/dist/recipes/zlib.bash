# Without the functions for files.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

library z {adler32,compress,crc32,deflate,inffast,inflate,inftrees,trees,uncompr,zutil}.c
cp zlib.h zconf.h "$OUT/include"
