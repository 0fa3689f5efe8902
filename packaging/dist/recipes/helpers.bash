# A recipe runs in its package's patched source, and fills $OUT/include and $OUT/lib. $HOST names
# the target, $NEEDS holds the packages that it needs, and $CC, $CFLAGS and the like are set.

# library NAME FILE... [-FLAG...] compiles the files into $OUT/lib/libNAME.a.
library() {
    local name=$1 argument files=() flags
    read -ra flags <<<"$CFLAGS"
    for argument in "${@:2}"; do
        if [[ $argument == -* ]]; then flags+=("$argument"); else files+=("$argument"); fi
    done
    printf '%s\n' "${files[@]}" | xargs -P "$JOBS" -I @ "$CC" "${flags[@]}" -c @ -o @.o
    "$AR" rcs "$OUT/lib/lib$name.a" "${files[@]/%/.o}"
}

# Always as a cross build, so that no check takes this machine for the user's.
configure() {
    ./configure --build=x86_64-build-linux-gnu --host="$HOST" --prefix=/usr "$@"
}
