# TLS 1.2 and 1.3 for libcurl and libpq, and SHA-256. It loads no module and reads no openssl.cnf,
# since the machine's are meant for another OpenSSL. It frees nothing at exit, when other threads
# of the process may still be using it.
case $HOST in
x86_64-*-linux-*) platform=(linux-x86_64) ;;
aarch64-*-linux-*) platform=(linux-aarch64) ;;
x86_64-apple-*) platform=(darwin64-x86_64 -DOPENSSL_NO_APPLE_CRYPTO_RANDOM) ;;
aarch64-apple-*) platform=(darwin64-arm64 -DOPENSSL_NO_APPLE_CRYPTO_RANDOM) ;;
esac

# The library stores its compiler's command line, which should not name this machine's folders.
PATH=$(dirname "$CC"):$PATH
unset CPPFLAGS LDFLAGS
CC=cc ./Configure "${platform[@]}" --prefix=/usr --libdir=lib --openssldir=/etc/ssl \
    no-{shared,module,dso,engine,legacy,autoload-config,atexit,apps,tests,docs,makedepend} \
    no-{async,cmp,cms,comp,ct,dgram,dtls,http,nextprotoneg,ocsp,psk,quic,srp,srtp,ts} \
    no-{ssl-trace,thread-pool,tls1,tls1_1,ui-console,filenames} \
    no-{argon2,aria,bf,blake2,camellia,cast,cmac,dsa,ec2m,gost,idea,md4,mdc2,ml-dsa,ocb} \
    no-{rc2,rc4,rmd160,scrypt,seed,siphash,siv,slh-dsa,sm2,sm3,sm4,whirlpool}
make -j"$JOBS" build_generated
make -j"$JOBS" libcrypto.a libssl.a
cp libcrypto.a libssl.a "$OUT/lib"
mkdir "$OUT/include/openssl"
cp include/openssl/*.h "$OUT/include/openssl"
