/* tally serve */
#include "cli/cli.h"

#ifdef TALLY_WITH_SERVER

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/signals.h"
#include "server/server.h"

#define MOST_FILE_BYTES MIB

/* Sets `*text` to what is in the file that an option names, without the spacing at its end. It
 * leaves it alone if the option is not given. The path is not shown: it may be a misplaced token.
 */
static tally_status read_file(struct cli *cli, enum option_id id, struct arena *arena,
                              const char **text)
{
    if (!cli_has(cli, id)) {
        return TALLY_OK;
    }
    char *bytes = arena_array(arena, MOST_FILE_BYTES + 1, 1);
    FILE *file = bytes == NULL ? NULL : fopen(cli_option(cli, id)->text, "re");
    size_t size = file == NULL ? 0 : fread(bytes, 1, MOST_FILE_BYTES + 1, file);
    int cause = file == NULL || ferror(file) ? errno : 0;
    if (file != NULL) {
        fclose(file);
    }
    if (cause != 0 || bytes == NULL) {
        return call_fail_errno(&cli->own, TALLY_INVALID, cause, "cannot read the file of %s",
                               option_specs[id].name);
    }
    if (size > MOST_FILE_BYTES) {
        return call_fail(&cli->own, TALLY_INVALID, "the file of %s exceeds 1 MiB",
                         option_specs[id].name);
    }
    while (size > 0 && isspace((unsigned char)bytes[size - 1])) {
        bytes[--size] = '\0';
    }
    *text = bytes + text_byte_order_mark_size(bytes);
    return strlen(bytes) == size
               ? TALLY_OK
               : call_fail(&cli->own, TALLY_INVALID,
                           "the file of %s holds NUL bytes, as UTF-16 does: save it as UTF-8",
                           option_specs[id].name);
}

static tally_status read_tokens(struct cli *cli, struct arena *arena, struct token_texts *tokens)
{
    *tokens = (struct token_texts){.write_token = getenv("TALLY_TOKEN"),
                                   .read_token = getenv("TALLY_READ_TOKEN")};
    bool read = read_file(cli, OPTION_TOKEN_FILE, arena, &tokens->write_token) == TALLY_OK &&
                read_file(cli, OPTION_READ_TOKEN_FILE, arena, &tokens->read_token) == TALLY_OK &&
                read_file(cli, OPTION_TOKENS, arena, &tokens->list) == TALLY_OK;
    return read ? TALLY_OK : TALLY_INVALID;
}

static tally_status read_limit(struct cli *cli, enum option_id id, uint64_t *limit)
{
    *limit = cli_has(cli, id) ? cli_option(cli, id)->number : *limit;
    return *limit > 0 ? TALLY_OK
                      : call_fail(&cli->own, TALLY_INVALID, "%s must be at least 1",
                                  option_specs[id].name);
}

static tally_status read_options(struct cli *cli, struct server_options *options)
{
    const char *address = cli_option(cli, OPTION_LISTEN)->text;
    *options = (struct server_options){
        .address = address != NULL ? address : SERVE_ADDRESS,
        .request_log = cli_option(cli, OPTION_REQUEST_LOG)->text,
        .max_body_bytes = SERVE_MAX_BODY_BYTES,
        .max_connections = SERVE_MAX_CONNECTIONS,
        .idle_timeout_ms = SERVE_IDLE_TIMEOUT_MS,
        .log = cli_say,
    };
    struct arena *arena = &cli->arguments.arena;
    bool read = read_tokens(cli, arena, &options->tokens) == TALLY_OK &&
                read_file(cli, OPTION_TLS_CERT, arena, &options->tls_certificate) == TALLY_OK &&
                read_file(cli, OPTION_TLS_KEY, arena, &options->tls_key) == TALLY_OK &&
                read_limit(cli, OPTION_MAX_BODY_BYTES, &options->max_body_bytes) == TALLY_OK &&
                read_limit(cli, OPTION_MAX_CONNECTIONS, &options->max_connections) == TALLY_OK &&
                read_limit(cli, OPTION_IDLE_TIMEOUT_MS, &options->idle_timeout_ms) == TALLY_OK;
    return read ? TALLY_OK : TALLY_INVALID;
}

struct serving {
    struct cli *cli;
    struct server *server;
};

static void reload(struct cli *cli, struct server *server)
{
    struct arena arena = {0};
    struct token_texts tokens;
    if (server_reopen_log(server, &cli->own) != TALLY_OK) {
        cli_say("%s; it stays in the old file", cli->own.message);
    }
    if (read_tokens(cli, &arena, &tokens) == TALLY_OK &&
        server_reload_tokens(server, &tokens, &cli->own) == TALLY_OK) {
        cli_say("reloaded");
    } else {
        cli_say("%s; the tokens stay as they were", cli->own.message);
    }
    cli->own.message[0] = '\0';
    arena_free(&arena);
}

static bool tick(void *context)
{
    struct serving *serving = context;
    if (signals_take_reload()) {
        reload(serving->cli, serving->server);
    }
    return signals_caught() == 0;
}

/* Whoever started the server may have closed its output, and that must not stop it. */
static void announce(const struct server *server)
{
    struct output output = {0};
    buffer_printf(&output.text, "{\"url\":\"%s\"}\n", server_url(server));
    output_flush(&output);
    output_free(&output);
}

tally_status run_serve(struct cli *cli)
{
    struct server_options options;
    struct server *server = NULL;

    /* With nothing to reload, the server still ends with its terminal. */
    if (cli_has(cli, OPTION_TOKENS) || cli_has(cli, OPTION_TOKEN_FILE) ||
        cli_has(cli, OPTION_READ_TOKEN_FILE) || cli_has(cli, OPTION_REQUEST_LOG)) {
        signals_catch_reload();
    }
    tally_status status = read_options(cli, &options);
    if (status == TALLY_OK) {
        status = server_open(&options, &server, &cli->own);
    }
    if (status == TALLY_OK) {
        status = cli_open(cli, OPEN_OR_CREATE);
    }
    if (status == TALLY_OK) {
        status = server_attach(server, cli->store, &cli->own);
    }
    if (status == TALLY_OK) {
        announce(server);
        server_run(server, tick, &(struct serving){cli, server});
    }
    server_close(server, &cli->library.cost);
    return status;
}

#else

tally_status run_serve(struct cli *cli)
{
    return call_fail(&cli->own, TALLY_UNSUPPORTED, "this build of Tally has no HTTP server");
}

#endif
