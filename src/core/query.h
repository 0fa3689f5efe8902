/* All that core needs of src/query. */
#ifndef TALLY_CORE_QUERY_H
#define TALLY_CORE_QUERY_H

#include "query/match.h"
#include "query/prepare.h"

#endif
