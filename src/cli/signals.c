#include "cli/signals.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Bounds the wait if the signal lands between the look at the flag and the poll. */
#define POLL_MS 200

static atomic_int caught;
static atomic_bool reload;

static void note(int number)
{
    caught = number;
}

void signals_catch(void)
{
    struct sigaction stop = {.sa_handler = note, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int signals_caught(void)
{
    return caught;
}

static void note_reload(int number)
{
    reload = true;
}

void signals_catch_reload(void)
{
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = note_reload, .sa_flags = SA_RESTART}, NULL);
}

bool signals_take_reload(void)
{
    return atomic_exchange(&reload, false);
}

bool signals_await(int fd, short events)
{
    for (;;) {
        bool stopping = caught != 0;
        int ready = poll(&(struct pollfd){fd, events, 0}, 1, POLL_MS);
        if (ready > 0 || (ready < 0 && errno != EINTR)) {
            return true; /* after a failure too: the read or write will name it */
        }
        if (stopping) {
            return false;
        }
    }
}

void signals_die(int number)
{
    signal(number, SIG_DFL);
    raise(number);
    _Exit(128 + number);
}
