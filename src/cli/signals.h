/* SIGINT and SIGTERM ask the command to stop at the next safe point. A second one ends it at once.
 */
#ifndef TALLY_CLI_SIGNALS_H
#define TALLY_CLI_SIGNALS_H

#include <stdbool.h>

/* Also turns a closed pipe and the limit on a file's size into errors of write(2). */
void signals_catch(void);

/* The signal that asked, or 0. */
int signals_caught(void);

/* From now on SIGHUP asks for a reload, and no longer ends the process. */
void signals_catch_reload(void);

/* Whether one has come since the last call. */
bool signals_take_reload(void);

/* Waits until `fd` is ready for the poll(2) `events`. False if a signal asks to stop before that.
 */
bool signals_await(int fd, short events);

/* Ends the process as the signal does by default, so that a shell sees why. */
_Noreturn void signals_die(int number);

#endif
