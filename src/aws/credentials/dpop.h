/* Proof of possession of a key (RFC 9449): a JWT about one request, signed with ES256. */
#ifndef TALLY_AWS_CREDENTIALS_DPOP_H
#define TALLY_AWS_CREDENTIALS_DPOP_H

#include "base/arena.h"
#include "base/call.h"

/* The DPoP header, in `arena`, for a POST to `url` now. TALLY_IO unless `pem` is a private key on
 * the curve P-256. */
tally_status dpop_prove(const char *pem, const char *url, struct arena *arena, const char **proof,
                        struct call *call);

#endif
