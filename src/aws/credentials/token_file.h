/* The JSON files in which the AWS CLI keeps a login. They are shared with it and with every SDK on
 * the machine. A refresh token may serve only once, so whoever uses one must save its successor. */
#ifndef TALLY_AWS_CREDENTIALS_TOKEN_FILE_H
#define TALLY_AWS_CREDENTIALS_TOKEN_FILE_H

#include <openssl/evp.h>

#include "aws/credentials/source.h"

struct token_file {
    const char *folder; /* may start with "~/" */
    const char *key;    /* whose digest is the file's name */
    const EVP_MD *digest;
    const char *expiry_path;
    const char *const *secret_paths; /* up to a NULL; a refresh's answer has them too */
    const char *command;             /* with which the user logs in, but for its --profile */

    /* If set, a token with a refreshToken is refreshed once less than `margin_us` is left. This
     * gives that request its URL, and any headers of the service's own. */
    tally_status (*address)(struct search *search, struct token_file *file,
                            struct http_request *request);
    int64_t margin_us;

    /* Out. */
    struct document token;
    bool refused; /* only a new login will help */
};

/* Sets `token` to one that has not expired. While the old one lasts, a failed refresh is no error.
 */
tally_status token_file_load(struct search *search, struct token_file *file);

/* Ends the call's message with the command that logs in, and returns TALLY_IO. */
tally_status token_file_advise(struct search *search, const struct token_file *file);

#endif
