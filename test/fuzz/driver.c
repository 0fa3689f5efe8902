/* Stands in for libFuzzer in ordinary builds: runs a target on each seed, and then on mutations of
 * them, the same ones every time.
 *
 *     fuzz_NAME FOLDER RUNS */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "fuzz.h"
#include "support/test.h"

#define MAX_SEEDS 256

static struct buffer seeds[MAX_SEEDS];
static size_t seed_count;
static uint64_t random_state = 1;

static size_t below(size_t bound)
{
    return (size_t)test_random_below(&random_state, bound);
}

/* In memory of exactly its size, so that a sanitizer sees a read past the end. */
static void run(const struct buffer *input)
{
    uint8_t *copy = malloc(GREATER(input->size, 1));
    assert(copy != NULL);
    if (input->size > 0) {
        memcpy(copy, input->bytes, input->size);
    }
    fuzz_one((struct slice){copy, input->size});
    free(copy);
}

static void load(const char *path, struct buffer *seed)
{
    FILE *file = fopen(path, "rb");
    assert(file != NULL);
    for (int byte; (byte = getc(file)) != EOF;) {
        buffer_put_byte(seed, (uint8_t)byte);
    }
    fclose(file);
    assert(seed->size > 0);
}

/* Puts in noise or a piece of some seed. */
static void mutate(struct buffer *input)
{
    uint8_t script[3 + 15];
    for (size_t i = 0; i < sizeof script; i++) {
        script[i] = (uint8_t)below(256);
    }
    const struct buffer *other = &seeds[below(seed_count)];
    size_t start = below(other->size);
    if (below(3) > 0) {
        memcpy(script + 3, other->bytes + start, LESSER(other->size - start, sizeof script - 3));
    }
    if (below(2) == 0) {
        script[2] = 1;
    }
    fuzz_edit(input, &(struct decoder){script, sizeof script});
}

static void run_mutation(void)
{
    const struct buffer *seed = &seeds[below(seed_count)];
    struct buffer input = {0};
    buffer_put(&input, seed->bytes, seed->size);
    do {
        mutate(&input);
    } while (below(3) == 0);
    run(&input);
    buffer_free(&input);
}

int main(int argc, char **argv)
{
    uint64_t runs = 0;
    glob_t found;
    if (argc != 3 || !text_to_u64(argv[2], &runs) || chdir(argv[1]) != 0 ||
        glob("*", 0, NULL, &found) != 0 || found.gl_pathc > MAX_SEEDS) {
        fprintf(stderr, "usage: %s FOLDER RUNS, with 1 to %d seeds\n", argv[0], MAX_SEEDS);
        return 2;
    }
    do {
        fprintf(stderr, "seed %s\n", found.gl_pathv[seed_count]);
        load(found.gl_pathv[seed_count], &seeds[seed_count]);
        run(&seeds[seed_count]);
    } while (++seed_count < found.gl_pathc);
    globfree(&found);

    fprintf(stderr, "mutations\n");
    while (runs-- > 0) {
        run_mutation();
    }
    return 0;
}
