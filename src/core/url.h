/* Which engine a store's URL names. */
#ifndef TALLY_CORE_URL_H
#define TALLY_CORE_URL_H

#include "core/engine.h"

/* Refuses what was meant as another program's URL or connection string, since as a path that would
 * make a new, empty store. The message repeats nothing that could be a secret. */
tally_status url_open_engine(const char *url, const tally_open_options *options,
                             struct engine **engine, struct call *call);

#endif
