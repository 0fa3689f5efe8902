/* Events and queries, written as short text.
 *
 * A word that starts with a capital is a type and any other is a tag; "|" separates events, or a
 * query's items. So "A x y | B" is two events, and as a query "A B x | z" matches an A or B that
 * is tagged x, and anything tagged z. "" matches everything.
 *
 * Any thread may call these, and what they return lasts until words_forget. */
#ifndef TALLY_TEST_CONTRACT_WORDS_H
#define TALLY_TEST_CONTRACT_WORDS_H

#include "support/test.h"

#define ARRAY(type, count) ((type *)scratch(count, sizeof(type)))

void *scratch(size_t count, size_t item_size); /* zeroed */
char *text(const char *format, ...) PRINTF_LIKE(1);
char *repeated(const char *part, size_t times);

tally_event *event(const char *words);
const tally_query *query(const char *words);
const tally_condition *unless(const char *query_words, uint64_t after);
tally_command command(const char *event_words, const tally_condition *condition);

/* `count` like events, whose data is their number from 0, padded to `data_size` bytes. */
tally_command bulk(const char *words, size_t count, size_t data_size);

void set_data(tally_event *event, const char *json);
void set_bytes(tally_event *event, size_t size); /* ones that do not compress */
void set_metadata(tally_event *event, const char *json);

/* A copy whose data and metadata end with NUL. */
tally_event copy_of(const tally_event *event);

const char *words_of(const tally_event *events, size_t count);

void words_forget(void);

#endif
