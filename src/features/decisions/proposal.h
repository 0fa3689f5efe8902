/* The append that a decision or a reaction adds its events to. */
#ifndef TALLY_FEATURES_DECISIONS_PROPOSAL_H
#define TALLY_FEATURES_DECISIONS_PROPOSAL_H

#include "core/append.h"

struct tally_proposal {
    struct append append;
    struct call *call;
    tally_status status; /* the first failure of tally_proposal_add */
};

#endif
