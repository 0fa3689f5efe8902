#include "engines/dynamodb/sequencer/finished.h"

#include <stdio.h>

#include "engines/dynamodb/client/grace.h"

/* They fit one write unit. It is a prime, so that appends of any one size use them all in turn. */
#define NOTES 61

/* For another writer to read the note and reserve. */
#define MOMENT_US (10 * MILLISECOND_US)

#define ADDRESS_OF_FINISHED ((struct address){.kind = ITEM_FINISHED})

struct note_name {
    char text[sizeof "60"];
};

static struct note_name name_of_note(const struct reservation *reservation)
{
    struct note_name name;
    snprintf(name.text, sizeof name.text, "%u", (unsigned)(reservation->first % NOTES));
    return name;
}

static reservation_set find_noted(const struct sequencer_state *sequencer, const struct node *item)
{
    reservation_set noted = 0;
    for (size_t i = 0; i < sequencer->count; i++) {
        const struct reservation *open = &sequencer->reservations[i];
        uint64_t id = address_id_parse(attribute_text(item, name_of_note(open).text));
        if (open->nonce != 0 && id == open->id) {
            noted |= RESERVATION_BIT(i);
        }
    }
    return noted;
}

tally_status finished_read(struct dynamodb *db, struct sequencer_state *sequencer,
                           reservation_set *finished, struct call *call)
{
    if (!sequence_packs(db)) {
        *finished = 0;
        return sequence_read(db, sequencer, call);
    }
    struct request notes;
    ddb_build(&notes, &db->client,
              &(struct action){.operation = GET_ITEM, .key = ADDRESS_OF_FINISHED});
    tally_status status = sequence_read_beside(db, &notes, sequencer, call);
    *finished = status == TALLY_OK ? find_noted(sequencer, ddb_item(&notes)) : 0;
    ddb_free(&notes, 1);
    return status;
}

/* Whether the reservation is known to be closed. */
static bool hand_over(struct dynamodb *db, const struct reservation *own, struct call *call)
{
    struct note_name name = name_of_note(own);
    struct action note = {.operation = UPDATE_ITEM,
                          .key = ADDRESS_OF_FINISHED,
                          .update = "SET #note = :id",
                          .values = {value_text("#note", name.text), value_id(":id", own->id)},
                          .omits_item = true,
                          .urgent = true};
    struct sequencer_state later;
    return ddb_perform(&db->client, &note, NULL, call) == TALLY_OK &&
           call_sleep(call, MOMENT_US) == TALLY_OK && sequence_read(db, &later, call) == TALLY_OK &&
           sequence_find(&later, own->id) == NULL;
}

/* The writer returns only after the close, whoever sends it. So readers need not know of notes,
 * and the process may stop the moment that it has its answer. */
void finished_close(struct dynamodb *db, const struct reservation *own, int64_t patience_us,
                    struct call *call)
{
    assert(own->nonce != 0 && own->first != 0);
    struct grace grace;
    grace_begin(&grace, call, LESSER(patience_us, GRACE_US));
    bool closed = hand_over(db, own, &grace.call);
    grace_end(&grace, TALLY_OK, call);
    if (!closed) {
        sequence_close_own(db, own, patience_us, call);
    }
}
