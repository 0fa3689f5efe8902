/* The service as tests reach it behind the engine's back: the emulator that with-ministack started,
 * or AWS itself if a test asks for that. */
#ifndef TALLY_TEST_DYNAMODB_SERVICE_H
#define TALLY_TEST_DYNAMODB_SERVICE_H

#include "aws/aws.h"
#include "engines/dynamodb/client/reply.h"

#define SERVICE_URL_BYTES 1024
#define SEQUENCE_KEY "'Key':{'PK':{'S':'_SEQ'},'SK':{'S':'_SEQ'}}"

/* Leaves the endpoint to the standard AWS variables and files. */
void service_use_aws(void);

/* The URL of a table that does not exist yet. Further settings can follow, each after '&'. */
void service_fresh_url(char url[SERVICE_URL_BYTES]);

struct aws *service_client(void);

/* The reply lasts until the next. */
const struct reply *service_send(const char *operation, struct slice body);

/* Sends `members`, JSON with ' for " and no braces, along with the name of the URL's table. */
const struct reply *service_call(const char *url, const char *operation, const char *members);

/* The first item of a table that fits one page. */
const struct node *service_scan(const char *url);

void service_delete_table(const char *url);

#endif
