/* Gives sslrootcert=system its meaning on every distribution.
 *
 * libpq asks OpenSSL for its default authorities, which lie where they did on the machine that
 * built it. Our libpq calls this instead (see recipes/postgresql-17.bash). */
#include <openssl/ssl.h>
#include <stdlib.h>

#include "aws/ca_bundle.h"

int trust_system_authorities(SSL_CTX *context);

int trust_system_authorities(SSL_CTX *context)
{
    const char *bundle = getenv("SSL_CERT_FILE") == NULL ? ca_bundle_of_system() : NULL;
    return bundle == NULL ? SSL_CTX_set_default_verify_paths(context)
                          : SSL_CTX_load_verify_file(context, bundle) &&
                                SSL_CTX_set_default_verify_dir(context);
}
