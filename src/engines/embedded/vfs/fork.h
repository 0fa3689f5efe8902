/* Lets a process fork while it has stores open, and lets the child open them too. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_FORK_H
#define TALLY_ENGINES_EMBEDDED_VFS_FORK_H

/* Starts SQLite and the handlers for forks. Gives one of SQLite's codes. */
int fork_prepare(void);

#endif
