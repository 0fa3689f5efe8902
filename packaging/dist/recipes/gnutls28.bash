# The only TLS library that libmicrohttpd can use. It reads none of the machine's settings.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

if [[ $HOST == *-apple-* ]]; then
    # The keychain needs frameworks that zig lacks, and a server that asks for no client
    # certificate has no use for it.
    sed -i 's/__APPLE__/WITH_KEYCHAIN/' lib/system/certs.c
fi
# A patch of Debian's defines this in configure.ac, from which we do not make configure again.
CPPFLAGS+=' -DGNUTLSDOMAIN=PACKAGE'
configure --with-included-{libtasn1,unistring} \
    --without-{p11-kit,idn,tpm,tpm2,zlib,brotli,zstd} \
    --with-{system-priority-file,default-trust-store-file}= \
    --disable-{shared,cxx,doc,tools,tests,nls,libdane,maintainer-mode,dependency-tracking} \
    --disable-{gost,ocsp,ssl2-support,dtls-srtp-support,hardware-acceleration,gcc-warnings} \
    --disable-{anon,srp}-authentication
make -j"$JOBS" -C gl
make -j"$JOBS" -C lib
cp lib/.libs/libgnutls.a "$OUT/lib"
mkdir "$OUT/include/gnutls"
cp lib/includes/gnutls/*.h "$OUT/include/gnutls"
