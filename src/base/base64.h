/* Standard base64 with padding (RFC 4648), by way of OpenSSL. */
#ifndef TALLY_BASE_BASE64_H
#define TALLY_BASE_BASE64_H

#include "base/buffer.h"

/* Both add to `out`, whose `failed` tells of a lack of memory. */
void base64_encode(struct buffer *out, struct slice bytes);
bool base64_decode(struct buffer *out, struct slice text); /* false if `text` is not base64 */

#endif
