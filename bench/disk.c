/* The disk's plain rate: one event's bytes written and synced, in a file that is already there. */
#include <fcntl.h>
#include <unistd.h>

#include "support/data.h"
#include "support/measure.h"

#define FILE_MIB 16

static void run_round(int file, int64_t duration_ns)
{
    struct latencies latencies = {0};
    int64_t start_ns = now_ns();
    uint64_t count = 0;
    for (int64_t before_ns; (before_ns = now_ns()) < start_ns + duration_ns; count++) {
        off_t offset = (off_t)(count * PAYLOAD_BYTES % (FILE_MIB * MIB));
        REQUIRE(pwrite(file, data_payload(count), PAYLOAD_BYTES, offset) == PAYLOAD_BYTES);
        REQUIRE(fdatasync(file) == 0);
        latencies_add(&latencies, now_ns() - before_ns);
    }
    report("disk", count, now_ns() - start_ns, &latencies);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fail("usage: disk NEW_FILE MILLISECONDS");
    }
    data_init();
    int file = open(argv[1], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && unlink(argv[1]) == 0);
    static const char zeroes[4 * KIB];
    for (size_t size = 0; size < FILE_MIB * MIB; size += sizeof zeroes) {
        REQUIRE(write(file, zeroes, sizeof zeroes) == (ssize_t)sizeof zeroes);
    }
    REQUIRE(fsync(file) == 0);

    int64_t duration_ns = (int64_t)number_argument(argv[2]) * 1000000;
    for (say_ready(); round_is_wanted();) {
        run_round(file, duration_ns);
    }
    return close(file);
}
