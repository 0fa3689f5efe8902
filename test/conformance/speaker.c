/* C's part in test_samples.py.
 *
 *     speaker write URL   appends the samples
 *     speaker read URL    prints each event as a JSON array, with its texts and bytes in hex */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <tally/tally.h>

#define DATA(text) .data = (text), .data_size = sizeof(text) - 1
#define METADATA(text) .metadata = (text), .metadata_size = sizeof(text) - 1

static const char *const tags[] = {"z=1", "e\u0301", "\u00e9", "z=1", "\"a\\b\" \U0001F600"};

static const tally_event samples[] = {
    {.type = "Bare"},
    {.type = "Gr\u00f6\u00dfe", .tags = tags, .tag_count = 5, METADATA("{ \"by\": \"web\" }")},
    {.type = "Numbers", DATA("[9007199254740993, 0.1, 19.90, 0.12345678901234567890, 1E+400]")},
    {.type = "Text", DATA("{\"b\": \"\\u0000\\n\u2028\U0001F600\", \"a\": [true, null, {}]}")},
    {.type = "Null", DATA("null"), METADATA("null")},
    {.type = "Bytes", DATA("\x00\xff\"1\""), .data_encoding = TALLY_BYTES},
    {.type = "NoBytes", DATA(""), .data_encoding = TALLY_BYTES},
};

static void print_hex(const void *bytes, size_t size)
{
    printf(bytes == NULL ? ",null" : ",\"");
    for (size_t i = 0; bytes != NULL && i < size; i++) {
        printf("%02x", ((const unsigned char *)bytes)[i]);
    }
    printf("%s", bytes == NULL ? "" : "\"");
}

static void print_event(const tally_event *event)
{
    printf("[%" PRIu64 ",%" PRId64 ",%d", event->position, event->time_us,
           event->data_encoding == TALLY_BYTES);
    print_hex(event->data, event->data_size);
    print_hex(event->metadata, event->metadata_size);
    print_hex(event->type, strlen(event->type));
    for (size_t i = 0; i < event->tag_count; i++) {
        print_hex(event->tags[i], strlen(event->tags[i]));
    }
    puts("]");
}

static tally_status print_all(tally_store *store, tally_call *call)
{
    tally_cursor *cursor = NULL;
    tally_status status = tally_read(store, NULL, NULL, &cursor, call);
    while (status == TALLY_OK) {
        const tally_event *event;
        status = tally_cursor_next(cursor, &event, call);
        if (event == NULL) {
            break;
        }
        print_event(event);
    }
    tally_cursor_close(cursor);
    return status;
}

int main(int argc, char **argv)
{
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    tally_status status = tally_open(argc == 3 ? argv[2] : NULL, NULL, &store, &call);
    if (status == TALLY_OK) {
        tally_command command = {samples, sizeof samples / sizeof *samples};
        status = strcmp(argv[1], "write") == 0 ? tally_append(store, &command, 1, NULL, NULL, &call)
                                               : print_all(store, &call);
    }
    tally_close(store);
    fputs(call.message, stderr);
    return status != TALLY_OK;
}
