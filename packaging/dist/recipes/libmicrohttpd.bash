# With TLS, and without the parts for forms, passwords and WebSockets.
# shellcheck source=packaging/dist/recipes/helpers.bash
source "${0%/*}/helpers.bash"

# configure would have to run a program to learn this.
answers=(mhd_cv_eventfd_usable=no)
if [[ $HOST == *-linux-* ]]; then
    answers=(mhd_cv_eventfd_usable=yes --enable-epoll)
fi
configure --enable-https "${answers[@]}" \
    --disable-{shared,doc,examples,tools,curl,dependency-tracking} \
    --disable-{bauth,dauth,cookie,httpupgrade,postprocessor}
make -j"$JOBS" -C src/microhttpd libmicrohttpd.la
cp src/microhttpd/.libs/libmicrohttpd.a "$OUT/lib"
cp src/include/microhttpd.h "$OUT/include"
