/* Recording. An operation belongs to one thread; the mutex guards the list, clock and arena. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "sim/history/operation.h"

struct history *history_new(void)
{
    struct history *history = calloc(1, sizeof *history);
    assert(history != NULL);
    pthread_mutex_init(&history->mutex, NULL);
    return history;
}

void history_free(struct history *history)
{
    for (struct operation *each = history->first; each != NULL; each = each->next) {
        if (each->kind == OPERATION_APPEND) {
            buffer_free(&each->append.offers);
            buffer_free(&each->append.clauses);
        } else if (each->kind == OPERATION_READ) {
            buffer_free(&each->read.sightings);
        }
    }
    arena_free(&history->arena);
    pthread_mutex_destroy(&history->mutex);
    free(history);
}

void history_distrust_failures(struct history *history)
{
    history->distrusts_failures = true;
}

void *history_array(struct history *history, size_t count, size_t item_size)
{
    pthread_mutex_lock(&history->mutex);
    void *array = arena_array(&history->arena, count + 1, item_size);
    pthread_mutex_unlock(&history->mutex);
    assert(array != NULL);
    return array;
}

static void push(struct buffer *array, const void *item, size_t size)
{
    buffer_put(array, item, size);
    assert(!array->failed);
}

static const char *copy_text(struct history *history, const char *text)
{
    return text == NULL ? NULL
                        : memcpy(history_array(history, strlen(text), 1), text, strlen(text));
}

static const char *const *copy_texts(struct history *history, const char *const *texts,
                                     size_t count)
{
    const char **copy = history_array(history, count, sizeof *copy);
    for (size_t i = 0; i < count; i++) {
        copy[i] = copy_text(history, texts[i]);
    }
    return copy;
}

static tally_query copy_query(struct history *history, const tally_query *query)
{
    size_t count = query == NULL ? 0 : query->item_count;
    tally_query_item *items = history_array(history, count, sizeof *items);
    for (size_t i = 0; i < count; i++) {
        items[i] = query->items[i];
        items[i].types = copy_texts(history, items[i].types, items[i].type_count);
        items[i].tags = copy_texts(history, items[i].tags, items[i].tag_count);
    }
    return (tally_query){items, count};
}

static uint64_t fingerprint(const tally_event *event)
{
    uint64_t print = hash64(slice_of_text(event->type), 0);
    for (size_t i = 0; i < event->tag_count; i++) {
        print = hash64(slice_of_text(event->tags[i]), print);
    }
    print = hash64((struct slice){event->data, event->data_size}, print);
    return hash64((struct slice){(const uint8_t *)event->metadata, event->metadata_size}, print);
}

static uint64_t next_moment(struct history *history)
{
    pthread_mutex_lock(&history->mutex);
    uint64_t moment = ++history->moment;
    pthread_mutex_unlock(&history->mutex);
    return moment;
}

static struct operation *begin(struct history *history, enum operation_kind kind)
{
    struct operation *operation = history_array(history, 1, sizeof *operation);
    operation->history = history;
    operation->kind = kind;
    operation->ended = MOMENT_NEVER;
    operation->status = TALLY_OUTCOME_UNKNOWN;

    pthread_mutex_lock(&history->mutex);
    operation->number = ++history->count;
    operation->began = ++history->moment;
    *(history->last == NULL ? &history->first : &history->last->next) = operation;
    history->last = operation;
    pthread_mutex_unlock(&history->mutex);
    return operation;
}

static void end(struct operation *operation, tally_status status)
{
    bool gave_up = status == TALLY_BUSY || status == TALLY_CANCELLED || status == TALLY_IO;
    operation->status =
        gave_up && operation->history->distrusts_failures ? TALLY_OUTCOME_UNKNOWN : status;
    operation->ended = next_moment(operation->history);
}

static void add_clause(struct operation *append, const tally_condition *condition)
{
    if (condition != NULL) {
        struct clause clause = {{copy_query(append->history, &condition->query), condition->after},
                                append->append.command_count,
                                COUNT_IN(append->append.offers, struct offer)};
        push(&append->append.clauses, &clause, sizeof clause);
    }
}

struct operation *history_begin_append(struct history *history, const tally_append_options *options)
{
    struct operation *append = begin(history, OPERATION_APPEND);
    append->append.commit_began = MOMENT_NEVER;
    if (options != NULL) {
        append->append.key = copy_text(history, options->key);
        append->append.ignore_own = options->ignore_own_events;
        add_clause(append, options->condition);
    }
    return append;
}

static void add_offer(struct operation *append, const tally_event *event)
{
    struct offer offer = {.fingerprint = fingerprint(event),
                          .type = copy_text(append->history, event->type),
                          .tags = copy_texts(append->history, event->tags, event->tag_count),
                          .tag_count = event->tag_count,
                          .append = append};
    push(&append->append.offers, &offer, sizeof offer);
}

void history_add_commands(struct operation *append, const tally_command *commands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        add_clause(append, commands[i].condition);
        for (size_t j = 0; j < commands[i].event_count; j++) {
            add_offer(append, &commands[i].events[j]);
        }
        append->append.command_count++;
    }
}

void history_add_commit(struct operation *append)
{
    append->append.commit_began = next_moment(append->history);
}

void history_end_append(struct operation *append, tally_status status, const tally_receipt *receipt)
{
    if (receipt != NULL) {
        append->append.receipt = *receipt;
    }
    end(append, status);
}

struct operation *history_begin_read(struct history *history, const tally_query *query,
                                     const tally_read_options *options)
{
    struct operation *read = begin(history, OPERATION_READ);
    read->read.query = copy_query(history, query);
    if (options != NULL) {
        read->read.options = *options;
    }
    return read;
}

void history_add_event(struct operation *read, const tally_event *event)
{
    struct sighting sighting = {event->position, fingerprint(event)};
    push(&read->read.sightings, &sighting, sizeof sighting);
}

void history_end_read(struct operation *read, tally_status status, uint64_t head)
{
    read->read.head = head;
    end(read, status);
}

struct operation *history_begin_register(struct history *history, enum history_verb verb,
                                         const char *name, int64_t operand)
{
    struct operation *reg = begin(history, OPERATION_REGISTER);
    reg->reg = (struct register_use){verb, copy_text(history, name), operand};
    return reg;
}

void history_end_register(struct operation *reg, tally_status status, int64_t value)
{
    reg->reg.value = value;
    end(reg, status);
}

size_t history_number(const struct operation *operation)
{
    return operation->number;
}

bool history_blame(const struct operation *operation, const char *format, ...)
{
    static const char *const kinds[] = {"append", "read", "cell operation"};
    char *violation = operation->history->violation;
    size_t size = (size_t)snprintf(violation, TALLY_MESSAGE_BYTES, "%s #%zu ",
                                   kinds[operation->kind], operation->number);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(violation + size, TALLY_MESSAGE_BYTES - size, format, arguments);
    va_end(arguments);
    return false;
}

const char *history_verify(struct history *history, const struct operation *log)
{
    assert(log->kind == OPERATION_READ && log->status == TALLY_OK);
    bool sound = verify_log(history, log) && verify_appends(history) && verify_reads(history) &&
                 verify_registers(history);
    return sound ? NULL : history->violation;
}
