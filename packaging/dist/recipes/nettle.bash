# The ciphers of GnuTLS.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

options=()
if [[ $HOST == *-apple-* ]]; then
    # Its assembly code does not get the names that Mach-O's linker looks for.
    options=(--disable-assembler)
fi
configure --disable-{shared,documentation,openssl,dependency-tracking} CC_FOR_BUILD=cc \
    "${options[@]}"
make -j"$JOBS" libnettle.a libhogweed.a
make install-headers includedir="$OUT/include"
cp libnettle.a libhogweed.a "$OUT/lib"
