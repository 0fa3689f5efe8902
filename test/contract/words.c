#include "contract/words.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/buffer.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct arena arena;

void *scratch(size_t count, size_t item_size)
{
    pthread_mutex_lock(&mutex);
    void *memory = arena_array(&arena, GREATER(count, 1), item_size);
    pthread_mutex_unlock(&mutex);
    assert(memory != NULL);
    return memory;
}

void words_forget(void)
{
    arena_free(&arena);
}

static char *terminated(const void *bytes, size_t size)
{
    return bytes == NULL ? NULL : memcpy(ARRAY(char, size + 1), bytes, size);
}

char *text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *result = ARRAY(char, size);
    va_start(arguments, format);
    vsnprintf(result, size, format, arguments);
    va_end(arguments);
    return result;
}

char *repeated(const char *part, size_t times)
{
    char *result = ARRAY(char, strlen(part) * times + 1);
    char *end = result;
    for (size_t i = 0; i < times; i++) {
        end = stpcpy(end, part);
    }
    return result;
}

static size_t count_parts(const char *words, char separator)
{
    size_t count = 1;
    for (; *words != '\0'; words++) {
        count += *words == separator;
    }
    return count;
}

static tally_query_item parse_item(char *words)
{
    const char **types = ARRAY(const char *, count_parts(words, ' '));
    const char **tags = ARRAY(const char *, count_parts(words, ' '));
    tally_query_item item = {.types = types, .tags = tags};
    for (char *word; (word = strsep(&words, " ")) != NULL;) {
        if (isupper((unsigned char)word[0])) {
            types[item.type_count++] = word;
        } else if (word[0] != '\0') {
            tags[item.tag_count++] = word;
        }
    }
    return item;
}

const tally_query *query(const char *words)
{
    tally_query_item *items = ARRAY(tally_query_item, count_parts(words, '|'));
    tally_query *result = ARRAY(tally_query, 1);
    result->items = items;
    for (char *rest = words[0] == '\0' ? NULL : text("%s", words); rest != NULL;) {
        items[result->item_count++] = parse_item(strsep(&rest, "|"));
    }
    return result;
}

tally_event *event(const char *words)
{
    const tally_query *parsed = query(words);
    tally_event *events = ARRAY(tally_event, parsed->item_count);
    for (size_t i = 0; i < parsed->item_count; i++) {
        const tally_query_item *item = &parsed->items[i];
        assert(item->type_count == 1);
        events[i] = (tally_event){item->types[0], item->tags, item->tag_count};
    }
    return events;
}

const tally_condition *unless(const char *query_words, uint64_t after)
{
    tally_condition *condition = ARRAY(tally_condition, 1);
    *condition = (tally_condition){*query(query_words), after};
    return condition;
}

tally_command command(const char *event_words, const tally_condition *condition)
{
    return (tally_command){event(event_words), count_parts(event_words, '|'), condition};
}

tally_command bulk(const char *words, size_t count, size_t data_size)
{
    const tally_event *pattern = event(words);
    tally_event *events = ARRAY(tally_event, count);
    for (size_t i = 0; i < count; i++) {
        events[i] = *pattern;
        set_data(&events[i], text("\"%0*zu\"", (int)data_size - 2, i));
    }
    return (tally_command){events, count, NULL};
}

void set_data(tally_event *event, const char *json)
{
    event->data = json;
    event->data_size = strlen(json);
}

void set_bytes(tally_event *event, size_t size)
{
    uint8_t *bytes = ARRAY(uint8_t, size);
    uint64_t seed = size;
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (uint8_t)test_random(&seed);
    }
    event->data = bytes;
    event->data_size = size;
    event->data_encoding = TALLY_BYTES;
}

void set_metadata(tally_event *event, const char *json)
{
    event->metadata = json;
    event->metadata_size = strlen(json);
}

tally_event copy_of(const tally_event *event)
{
    const char **tags = ARRAY(const char *, event->tag_count);
    for (size_t i = 0; i < event->tag_count; i++) {
        tags[i] = terminated(event->tags[i], strlen(event->tags[i]));
    }
    tally_event copy = *event;
    copy.type = terminated(event->type, strlen(event->type));
    copy.tags = tags;
    copy.data = terminated(event->data, event->data_size);
    copy.metadata = terminated(event->metadata, event->metadata_size);
    return copy;
}

const char *words_of(const tally_event *events, size_t count)
{
    struct buffer words = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&words, "%s%s", i == 0 ? "" : " | ", events[i].type);
        for (size_t tag = 0; tag < events[i].tag_count; tag++) {
            buffer_printf(&words, " %s", events[i].tags[tag]);
        }
    }
    const char *result = text("%s", buffer_text(&words));
    buffer_free(&words);
    return result;
}
