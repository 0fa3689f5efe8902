/* libmicrohttpd's callbacks, which take a request in: check its headers, gather its body, run its
 * route. The first argument of each is the server. */
#ifndef TALLY_SERVER_INTAKE_H
#define TALLY_SERVER_INTAKE_H

#include <microhttpd.h>

enum MHD_Result intake_request(void *server, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **exchange);
void intake_completed(void *server, struct MHD_Connection *connection, void **exchange,
                      enum MHD_RequestTerminationCode reason);
void intake_connection(void *server, struct MHD_Connection *connection, void **client,
                       enum MHD_ConnectionNotificationCode change);

/* Leaves the URL as it is, so that an escaped slash can be told from one that parts the path. */
size_t intake_keep_escapes(void *server, struct MHD_Connection *connection, char *text);

#endif
