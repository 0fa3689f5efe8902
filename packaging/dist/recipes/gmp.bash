# For Nettle, whose own small substitute does not hide the timing of private-key operations.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

# Debian removes the manual, which configure still expects.
mkdir doc
touch doc/Makefile.in
configure --disable-{shared,assembly,fft} CC_FOR_BUILD=cc
make -j"$JOBS" SUBDIRS='mpn mpz mpq mpf printf scanf rand'
cp .libs/libgmp.a "$OUT/lib"
cp gmp.h "$OUT/include"
