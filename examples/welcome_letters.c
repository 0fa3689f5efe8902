/* A projection with a checkpoint: it writes one line for each subscription to a course, and each
 * run carries on where the last one stopped. Run course_subscriptions first to give it work. */
#include "example.h"

static tally_status write_letter(void *output, const tally_event *event)
{
    /* After a crash some events come again. The position lets the receiver drop those. */
    fprintf(output, "letter %" PRIu64 ": welcome", event->position);
    for (size_t i = 0; i < event->tag_count; i++) {
        fprintf(output, " %s", event->tags[i]);
    }
    fprintf(output, "\n");
    return TALLY_OK;
}

/* The checkpoint moves only once this has succeeded, so no letter is lost in a buffer. */
static tally_status send_letters(void *output)
{
    return fflush(output) == 0 && !ferror(output) ? TALLY_OK : TALLY_IO;
}

int main(int argc, char **argv)
{
    tally_store *store = open_argument(argc, argv);
    tally_query_item subscribed = {.types = (const char *[]){"StudentSubscribed"}, .type_count = 1};

    /* Without `until_caught_up` it would go on, and write each letter as its event commits. */
    tally_runner runner =
        TALLY_RUNNER(.checkpoint = "welcome-letters", .query = {&subscribed, 1}, .context = stdout,
                     .handle = write_letter, .flush = send_letters, .until_caught_up = true);
    tally_call call = TALLY_CALL();
    check(tally_run(store, &runner, &call), &call);

    uint64_t position = 0;
    check(tally_checkpoint_get(store, runner.checkpoint, &position, &call), &call);
    printf("caught up at position %" PRIu64 "\n", position);
    tally_close(store);
    return 0;
}
