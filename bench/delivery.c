/* How long a waiting subscriber takes to get an event, from the start of its append and so with the
 * sync. The writer is a thread on the same handle, or another process. `commit` times the same
 * appends with no subscriber. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/measure.h"

#define EVENTS 50
#define PAUSE_US 5000

static struct latencies commits;

static tally_store *open_store(const char *url)
{
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    require_ok(tally_open(url, NULL, &store, &call), &call);
    return store;
}

static void *write_events(void *store)
{
    tally_call call = TALLY_CALL();
    for (int i = 0; i < EVENTS; i++) {
        usleep(PAUSE_US);
        int64_t sent_ns = now_ns();
        tally_event event = {"Sent", NULL, 0, &sent_ns, sizeof sent_ns, TALLY_BYTES};
        require_ok(tally_append(store, &(tally_command){&event, 1}, 1, NULL, NULL, &call), &call);
        latencies_add(&commits, now_ns() - sent_ns);
    }
    return NULL;
}

static void receive_events(tally_store *store, const char *name)
{
    static struct latencies latencies;
    tally_call call = TALLY_CALL();
    tally_subscription *subscription = NULL;
    require_ok(tally_subscribe(store, NULL, NULL, &subscription, &call), &call);
    int64_t start_ns = now_ns();
    for (uint64_t count = 0; count < EVENTS;) {
        const tally_event *event = NULL;
        require_ok(tally_subscription_next(subscription, TALLY_WAIT_FOREVER, &event, &call), &call);
        if (event != NULL) {
            int64_t sent_ns;
            memcpy(&sent_ns, event->data, sizeof sent_ns);
            latencies_add(&latencies, now_ns() - sent_ns);
            count++;
            REQUIRE(event->position == count);
        }
    }
    report(name, EVENTS, now_ns() - start_ns, &latencies);
    tally_subscription_close(subscription);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fail("usage: delivery NEW_STORE commit|thread|process");
    }
    bool apart = strcmp(argv[2], "process") == 0;
    pid_t child = apart ? fork() : -1;
    tally_store *store = open_store(argv[1]);
    if (child == 0) {
        write_events(store);
    } else if (apart) {
        REQUIRE(child > 0);
        receive_events(store, argv[2]);
        waitpid(child, NULL, 0);
    } else if (strcmp(argv[2], "commit") == 0) {
        int64_t start_ns = now_ns();
        write_events(store);
        report(argv[2], EVENTS, now_ns() - start_ns, &commits);
    } else {
        pthread_t writer;
        REQUIRE(pthread_create(&writer, NULL, write_events, store) == 0);
        receive_events(store, argv[2]);
        pthread_join(writer, NULL);
    }
    tally_close(store);
    return 0;
}
