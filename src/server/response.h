/* Hands a reply to libmicrohttpd. */
#ifndef TALLY_SERVER_RESPONSE_H
#define TALLY_SERVER_RESPONSE_H

#include "server/exchange.h"

/* On the loop. */
enum MHD_Result response_send(struct exchange *exchange);

#endif
