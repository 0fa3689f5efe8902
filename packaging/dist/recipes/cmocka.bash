# For the contract suite.
cmake -S . -B build -G Ninja --toolchain "$NEEDS/toolchain.cmake" \
    -D{BUILD_SHARED_LIBS,WITH_EXAMPLES,PICKY_DEVELOPER}=OFF
ninja -C build -j"$JOBS" cmocka
cp build/src/libcmocka.a "$OUT/lib"
cp include/cmocka.h "$OUT/include"
