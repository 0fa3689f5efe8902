/* PostgreSQL's scanner would stop at psql's commands and at faults in a down section, so comments
 * and quotes are found here. */
#include "sqltools/migrate/source.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/text.h"
#include "sqltools/dsql_rules/tokens.h"

#define LARGEST_FILE_MIB 64
#define SPACING " \t\n\r\f\v"

enum meaning {
    COMMENT,
    UP,
    DOWN,
    AUTOCOMMIT,
    STATEMENT_BEGIN,
    STATEMENT_END,
    UNKNOWN_MARKER,
    DOWNGRADE
};

/* A comment is the first marker whose words it starts with, in any case. */
static const struct marker {
    const char *words;
    enum meaning meaning;
    enum sql_layout layout;
    bool exact; /* the words are plain enough to start an ordinary comment */
} markers[] = {
    {.words = "migrate:up", .meaning = UP, .layout = SQL_LAYOUT_DBMATE},
    {.words = "migrate:down", .meaning = DOWN, .layout = SQL_LAYOUT_DBMATE},
    {.words = "+goose up", .meaning = UP, .layout = SQL_LAYOUT_GOOSE},
    {.words = "+goose down", .meaning = DOWN, .layout = SQL_LAYOUT_GOOSE},
    {.words = "+goose no transaction", .meaning = AUTOCOMMIT},
    {.words = "+goose statementbegin", .meaning = STATEMENT_BEGIN},
    {.words = "+goose statementend", .meaning = STATEMENT_END},
    {.words = "+goose envsub off", .meaning = COMMENT},
    {.words = "+goose", .meaning = UNKNOWN_MARKER},
    {.words = "+migrate up", .meaning = UP, .layout = SQL_LAYOUT_SQL_MIGRATE},
    {.words = "+migrate down", .meaning = DOWN, .layout = SQL_LAYOUT_SQL_MIGRATE},
    {.words = "+migrate statementbegin", .meaning = STATEMENT_BEGIN},
    {.words = "+migrate statementend", .meaning = STATEMENT_END},
    {.words = "+migrate", .meaning = UNKNOWN_MARKER},
    {.words = "up migration", .meaning = UP, .layout = SQL_LAYOUT_NODE_PG_MIGRATE, .exact = true},
    {.words = "down migration",
     .meaning = DOWN,
     .layout = SQL_LAYOUT_NODE_PG_MIGRATE,
     .exact = true},
    {.words = "> statement-breakpoint", .meaning = STATEMENT_END},
    {.words = "no-transaction", .meaning = AUTOCOMMIT},
    {.words = "atlas:txmode none", .meaning = AUTOCOMMIT},
    {.words = "running downgrade", .meaning = DOWNGRADE},
    {.words = "liquibase formatted sql", .meaning = UNKNOWN_MARKER},
};

struct comment {
    char words[96]; /* its start, in lower case and with single spaces */
    struct marker marker;
};

struct reducer {
    struct sql_source *source;
    const char *at;
    char *out; /* never ahead of `at` */
    size_t line;
    bool down;
    bool seen_up;
    size_t first_statement_line; /* or 0 */
    size_t undo_heading_line;    /* or 0 */
};

static void drop_carriage_returns(struct buffer *text)
{
    size_t size = 0;
    size_t from = text_byte_order_mark_size((const char *)text->bytes);
    uint8_t line_end = memchr(text->bytes, '\n', text->size) == NULL ? '\r' : '\n';
    for (size_t i = from; i < text->size; i++) {
        if (text->bytes[i] != '\r' || text->bytes[i + 1] != '\n') {
            text->bytes[size++] = text->bytes[i] == line_end ? '\n' : text->bytes[i];
        }
    }
    text->bytes[text->size = size] = '\0';
}

tally_status sql_read_text(const char *path, struct buffer *text, struct call *call)
{
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return call_fail_errno(call, TALLY_INVALID, errno, "read %s", path);
    }
    if (!S_ISREG(facts.st_mode) || (size_t)facts.st_size > LARGEST_FILE_MIB * MIB) {
        return call_fail(call, TALLY_INVALID, "%s is not a file of %d MiB or less", path,
                         LARGEST_FILE_MIB);
    }
    if (buffer_extend(text, (size_t)facts.st_size + 1) == NULL) {
        return call_no_memory(call);
    }
    FILE *file = fopen(path, "rbe");
    text->size = file == NULL ? 0 : fread(text->bytes, 1, (size_t)facts.st_size, file);
    tally_status status = file == NULL || ferror(file)
                              ? call_fail_errno(call, TALLY_INVALID, errno, "read %s", path)
                              : TALLY_OK;
    if (file != NULL) {
        fclose(file);
    }
    text->bytes[text->size] = '\0';
    drop_carriage_returns(text);
    return status;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static struct comment read_comment(const char *at)
{
    struct comment comment = {.marker.meaning = COMMENT};
    size_t size = 0;
    for (at += strspn(at, "- \t"); *at != '\0' && *at != '\n' && size < sizeof comment.words - 1;
         at++) {
        if (!isspace((unsigned char)*at)) {
            comment.words[size++] = (char)tolower((unsigned char)*at);
        } else if (at[1] != '\0' && !isspace((unsigned char)at[1])) {
            comment.words[size++] = ' ';
        }
    }
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        if (starts_with(comment.words, markers[i].words) &&
            (!markers[i].exact || size == strlen(markers[i].words))) {
            comment.marker = markers[i];
            break;
        }
    }
    return comment;
}

/* Such as "-- Down", "-- //@UNDO" and "---- create above / drop below ----". */
static bool is_undo_heading(const char *words)
{
    bool undo = false;
    for (const char *at = words; *at != '\0';) {
        struct slice word = {.bytes = (const uint8_t *)at,
                             .size = strspn(at, "abcdefghijklmnopqrstuvwxyz")};
        if (sql_word_in(word, "down downs downgrade undo rollback revert below")) {
            undo = true;
        } else if (word.size > 0 &&
                   !sql_word_in(word,
                                "migrate migration goose sql script section create above drop")) {
            return false;
        }
        at += GREATER(word.size, 1);
    }
    return undo;
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

static const char *end_of_quote(const char *at, bool escapes)
{
    char quote = *at++;
    for (; *at != '\0' && (*at != quote || at[1] == quote); at++) {
        at += (*at == quote || (escapes && *at == '\\')) && at[1] != '\0';
    }
    return at + (*at != '\0');
}

static const char *end_of_dollar_quote(const char *at)
{
    size_t size = 1;
    while (is_word_byte(at[size])) {
        size++;
    }
    if (at[size] != '$' || isdigit((unsigned char)at[1])) {
        return at + 1;
    }
    size++;
    const char *end = strchr(at + size, '$');
    while (end != NULL && strncmp(end, at, size) != 0) {
        end = strchr(end + 1, '$');
    }
    return end == NULL ? at + strlen(at) : end + size;
}

static const char *end_of_block_comment(const char *at)
{
    size_t depth = 0;
    do {
        bool opens = starts_with(at, "/*");
        bool closes = starts_with(at, "*/");
        depth = depth + opens - closes;
        at += 1 + (opens || closes);
    } while (depth > 0 && *at != '\0');
    return at;
}

static const char *end_of_token(const char *at)
{
    if ((*at == 'e' || *at == 'E') && at[1] == '\'') {
        return end_of_quote(at + 1, true);
    }
    if (*at == '\'' || *at == '"') {
        return end_of_quote(at, false);
    }
    if (!is_word_byte(*at)) {
        return *at == '$' ? end_of_dollar_quote(at) : at + 1;
    }
    while (is_word_byte(*at) || *at == '$') {
        at++;
    }
    return at;
}

static void fail(struct reducer *reducer, size_t line, const char *cause)
{
    if (reducer->source->fault == NULL) {
        reducer->source->fault = cause;
        reducer->source->fault_line = line;
    }
}

/* Moves on to `end`. Of a down section only the line ends are kept. */
static void pass(struct reducer *reducer, const char *end)
{
    for (; reducer->at < end; reducer->at++) {
        char byte = *reducer->at;
        reducer->line += byte == '\n';
        if (byte == '\n' || !reducer->down) {
            *reducer->out++ = byte;
        }
    }
}

/* The tools find their markers without regard to quotes, and would cut this token in two. */
static void pass_token(struct reducer *reducer, const char *end)
{
    for (const char *at = reducer->at; reducer->seen_up && at < end; at++) {
        if (starts_with(at, "\n--") && read_comment(at + 1).marker.meaning == DOWN) {
            fail(reducer, reducer->line, "a down marker lies inside this quote or comment");
        }
    }
    pass(reducer, end);
}

static void begin_section(struct reducer *reducer, const struct comment *comment)
{
    struct sql_source *source = reducer->source;
    bool up = comment->marker.meaning == UP;
    if (source->layout != SQL_LAYOUT_PLAIN && source->layout != comment->marker.layout) {
        fail(reducer, reducer->line, "the file has the markers of two tools");
    } else if (up && reducer->seen_up && source->layout != SQL_LAYOUT_DBMATE) {
        fail(reducer, reducer->line, "the file has a second up marker");
    } else if (up && !reducer->seen_up && reducer->first_statement_line != 0) {
        fail(reducer, reducer->first_statement_line, "this statement is before the up marker");
    }
    source->layout = comment->marker.layout;
    source->autocommit |= up && (strstr(comment->words, " transaction:false") != NULL ||
                                 strstr(comment->words, " notransaction") != NULL);
    reducer->seen_up |= up;
    reducer->down = !up;
}

static void take_comment(struct reducer *reducer)
{
    const char *end = reducer->at + strcspn(reducer->at, "\n");
    struct comment comment = read_comment(reducer->at);
    enum meaning meaning = comment.marker.meaning;
    if (meaning == UP || meaning == DOWN || (meaning == STATEMENT_END && !reducer->down)) {
        if (meaning != STATEMENT_END) {
            begin_section(reducer, &comment);
        }
        *reducer->out++ = ';'; /* the statement before it may lack one */
        reducer->at = end;
        return;
    }
    reducer->source->autocommit |= meaning == AUTOCOMMIT;
    bool own_line = reducer->out == (char *)reducer->source->text.bytes || reducer->out[-1] == '\n';
    if (meaning == UNKNOWN_MARKER) {
        fail(reducer, reducer->line, "Tally does not support this marker");
    } else if (meaning == DOWNGRADE) {
        fail(reducer, reducer->line, "this is a downgrade, and Tally never runs an undo");
    } else if (own_line && !reducer->seen_up && is_undo_heading(comment.words)) {
        reducer->undo_heading_line = reducer->line;
    }
    pass(reducer, end);
}

/* pg_dump's \restrict and \unrestrict only forbid other commands of psql's. */
static void take_psql_command(struct reducer *reducer)
{
    if (!starts_with(reducer->at, "\\restrict ") && !starts_with(reducer->at, "\\unrestrict ")) {
        fail(reducer, reducer->line,
             "this is a command of psql's, not SQL; for rows, use pg_dump --inserts");
    }
    reducer->at += strcspn(reducer->at, "\n");
}

static void note_statement(struct reducer *reducer)
{
    reducer->source->had_undo |= reducer->down;
    if (reducer->first_statement_line == 0 && !reducer->down) {
        reducer->first_statement_line = reducer->line;
    }
    if (reducer->undo_heading_line != 0) {
        fail(reducer, reducer->undo_heading_line,
             "an undo may follow this comment; take that out, or reword the comment");
    }
}

/* An editor may add or remove the last line end or semicolon. */
static uint64_t checksum_of(struct slice text)
{
    while (text.size > 0 && strchr(SPACING ";", text.bytes[text.size - 1]) != NULL) {
        text.size--;
    }
    return hash64(text, 0) >> 1;
}

void sql_source_reduce(struct sql_source *source)
{
    char *text = (char *)source->text.bytes;
    struct reducer reducer = {.source = source, .at = text, .out = text, .line = 1};
    if (strlen(text) < source->text.size) { /* UTF-16, for the script's reader to refuse */
        source->checksum = checksum_of(buffer_slice(&source->text));
        return;
    }
    while (*reducer.at != '\0') {
        if (starts_with(reducer.at, "--")) {
            take_comment(&reducer);
        } else if (starts_with(reducer.at, "/*")) {
            pass_token(&reducer, end_of_block_comment(reducer.at));
        } else if (strchr(SPACING ";", *reducer.at) != NULL) {
            pass(&reducer, reducer.at + 1);
        } else if (*reducer.at == '\\' && !reducer.down) {
            take_psql_command(&reducer);
        } else {
            note_statement(&reducer);
            pass_token(&reducer, end_of_token(reducer.at));
        }
    }
    if (source->layout != SQL_LAYOUT_PLAIN && !reducer.seen_up) {
        fail(&reducer, 1, "the file has a down marker and no up marker");
    }
    *reducer.out = '\0';
    source->text.size = (size_t)(reducer.out - text);
    source->checksum = checksum_of(buffer_slice(&source->text));
}
