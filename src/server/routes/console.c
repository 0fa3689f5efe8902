/* The console's files, which the build takes from src/server/console. They hold nothing of the
 * store, so they need no token; the page asks the API for all that it shows. */
#include "server/reply.h"
#include "server/routes/handlers.h"

/* No other host, no inline script or style, no text parsed as markup, no form sent, no frame. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

#define FILE_OF(name, type, ...)                                                                   \
    {                                                                                              \
        name, type, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})         \
    }

static const struct file {
    const char *name;
    const char *type;
    const uint8_t *bytes;
    size_t size;
} files[] = {
#include "console.inc"
};

void handle_console(struct exchange *exchange)
{
    const char *name = exchange->name == NULL ? "index.html" : exchange->name;
    for (const struct file *file = files; file < files + COUNT_OF(files); file++) {
        if (strcmp(file->name, name) == 0) {
            buffer_put(&exchange->reply.text, file->bytes, file->size);
            reply_header(exchange, "Content-Security-Policy", POLICY);
            reply_ok(exchange, file->type);
            return;
        }
    }
    reply_refusal(exchange, REFUSAL_NOT_FOUND, "the console has no such file");
}

/* The location is relative, so that it is right behind a proxy that adds a prefix. */
void handle_console_redirect(struct exchange *exchange)
{
    buffer_put_text(&exchange->reply.text, "The console is at console/\n");
    reply_header(exchange, MHD_HTTP_HEADER_LOCATION, "console/");
    reply_ok(exchange, "text/plain");
    exchange->reply.status = MHD_HTTP_FOUND;
}
