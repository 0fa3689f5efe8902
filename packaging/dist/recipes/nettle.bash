# The ciphers of GnuTLS.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

configure --disable-{shared,documentation,openssl,dependency-tracking} CC_FOR_BUILD=cc
make -j"$JOBS" libnettle.a libhogweed.a
make install-headers includedir="$OUT/include"
cp libnettle.a libhogweed.a "$OUT/lib"
