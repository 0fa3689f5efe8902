# Debian's patches add the options that are set at run time.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

sed -i 's/__attribute__ *((visibility *("default")))//' ini.h
library inih ini.c
cp ini.h "$OUT/include"
