/* Tally's attributes have names of one small letter. Longer ones are other programs' business. */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_ATTRIBUTES_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_ATTRIBUTES_H

#include "engines/dynamodb/client/reply.h"
#include "format/version.h"

/* TALLY_UNSUPPORTED if the item, which may be NULL, has one that is not among `letters`. */
static inline tally_status item_require_known(const struct node *item, const char *letters,
                                              struct call *call)
{
    for (const struct node *one = node_first(item); one != NULL; one = one->next) {
        char letter = one->name[0];
        if (letter >= 'a' && letter <= 'z' && one->name[1] == '\0' &&
            strchr(letters, letter) == NULL) {
            return call_wrap(call, format_refuse_unknown("an attribute", call),
                             "\"%s\" of the item %s", one->name, attribute_text(item, "SK"));
        }
    }
    return TALLY_OK;
}

#endif
