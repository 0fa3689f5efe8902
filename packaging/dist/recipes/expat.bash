# For the replies of STS, which have no DTD.
cmake -S expat -B build -G Ninja --toolchain "$NEEDS/toolchain.cmake" \
    -DEXPAT_{SHARED_LIBS,BUILD_DOCS,BUILD_EXAMPLES,BUILD_TESTS,BUILD_TOOLS,DTD,GE}=OFF
ninja -C build -j"$JOBS" expat
cp build/libexpat.a "$OUT/lib"
cp expat/lib/expat{,_external}.h "$OUT/include"
