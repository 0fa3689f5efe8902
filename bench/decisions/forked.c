/* The work of work.h in real processes, on an empty store. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "decisions/work.h"
#include "support/measure.h"

static const char *url;

static void run_jobs(struct board *board, bool initialize)
{
    for (struct job *job = board->jobs; job < board->jobs + board->count; job++) {
        pid_t child = fork();
        REQUIRE(child >= 0);
        if (child == 0) {
            tally_store *store = NULL;
            tally_open_options options = TALLY_OPEN_OPTIONS(.initialize = initialize);
            require_ok(tally_open(url, &options, &store, &job->call), &job->call);
            job->run(job, store);
            tally_close(store);
            _exit(0);
        }
    }
    bool all_succeeded = true;
    for (int status; wait(&status) > 0;) {
        if (status != 0) {
            all_succeeded = false;
            board->ready = board->count; /* or the others would wait for it */
            board->stopping = true;
        }
    }
    REQUIRE(all_succeeded);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fail("usage: decisions URL");
    }
    url = argv[1];
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(board != MAP_FAILED);
    measure_decisions(board, run_jobs);
    return 0;
}
