/* The real transport: HTTP/1.1 by libcurl, with verified TLS and reused connections. */
#ifndef TALLY_AWS_LIBCURL_H
#define TALLY_AWS_LIBCURL_H

#include "aws/http.h"

/* A run with more requests than this sends the rest as replies come in. */
#define LIBCURL_MAX_PARALLEL 64

/* `ca_bundle` names a PEM file to trust in place of libcurl's own, or is NULL. It is borrowed until
 * the close. */
tally_status libcurl_open(const char *ca_bundle, struct http **http, struct call *call);
void libcurl_close(struct http *http); /* takes NULL */

#endif
