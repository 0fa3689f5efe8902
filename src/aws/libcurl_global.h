/* The calls that take libcurl's global lock. A child of fork() that inherited it locked would wait
 * for ever, so fork() waits until none of these is running. */
#ifndef TALLY_AWS_LIBCURL_GLOBAL_H
#define TALLY_AWS_LIBCURL_GLOBAL_H

#include <curl/curl.h>

CURLcode libcurl_global_init(void);
void libcurl_global_cleanup(void);
CURL *libcurl_easy_init(void);
CURLM *libcurl_multi_init(void);

#endif
