# HTTP/1.1 and HTTPS, also through a proxy. No path of certificates is built in: Tally finds them
# at run time.
if [[ $HOST == *-apple-* ]]; then
    # zig has none of Apple's frameworks. libcurl calls one only so that IPv4 literals resolve on
    # networks that have IPv6 alone.
    sed -i 's/if(APPLE AND NOT ENABLE_ARES)/if(FALSE)/' CMakeLists.txt
    sed -i '/define CURL_MACOS_CALL_COPYPROXIES/d' lib/curl_setup.h
fi
cmake -S . -B build -G Ninja --toolchain "$NEEDS/toolchain.cmake" \
    -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON -DCURL_CA_{BUNDLE,PATH}=none \
    -DBUILD_{SHARED_LIBS,CURL_EXE,EXAMPLES,TESTING,LIBCURL_DOCS,MISC_DOCS}=OFF \
    -D{ENABLE_CURL_MANUAL,ENABLE_UNIX_SOCKETS,PICKY_COMPILER,USE_LIBIDN2,USE_NGHTTP2}=OFF \
    -DCURL_{BROTLI,ZLIB,ZSTD,USE_LIBPSL,USE_LIBSSH2}=OFF \
    -DCURL_DISABLE_{ALTSVC,AWS,BINDLOCAL,COOKIES,DOH,FORM_API,GETOPTIONS,HSTS,INSTALL}=ON \
    -DCURL_DISABLE_{KERBEROS_AUTH,MIME,NEGOTIATE_AUTH,NETRC,NTLM,PROGRESS_METER,SRP}=ON \
    -DCURL_DISABLE_{OPENSSL_AUTO_LOAD_CONFIG,SHUFFLE_DNS,WEBSOCKETS}=ON
ninja -C build -j"$JOBS" libcurl_static
cp build/lib/libcurl.a "$OUT/lib"
mkdir "$OUT/include/curl"
cp include/curl/*.h "$OUT/include/curl"
