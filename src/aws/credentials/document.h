/* A small JSON text whose values are found, and replaced, by paths such as
 * "Credentials/Expiration". What is not replaced is written back as it came, since the files belong
 * to the AWS CLI. */
#ifndef TALLY_AWS_CREDENTIALS_DOCUMENT_H
#define TALLY_AWS_CREDENTIALS_DOCUMENT_H

#include "json/tree.h"

struct document {
    const struct node *root;
};

/* It lives in `arena`, and is empty after TALLY_INVALID or TALLY_NO_MEMORY. */
tally_status document_parse(const char *json, struct arena *arena, struct document *document);

/* The text of a string or a number. NULL if the path leads to neither, or to "". */
const char *document_get(const struct document *document, const char *path);

/* Makes the string `text`, which is borrowed, the value at a path that document_get finds. Does
 * nothing if `text` is NULL. */
void document_replace(struct document *document, const char *path, const char *text);

void document_write(const struct document *document, struct buffer *out);

#endif
