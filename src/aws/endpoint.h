/* Where requests go: the Region, a service's URL in it, and the URLs of the metadata services.
 * Nothing here touches the network. Results live in `arena`. */
#ifndef TALLY_AWS_ENDPOINT_H
#define TALLY_AWS_ENDPOINT_H

#include "aws/profile.h"

/* In both, `given` beats the environment and the profile, and may be NULL. */
tally_status endpoint_region(const char *given, const struct profile *profile, struct arena *arena,
                             const char **region, struct call *call);
tally_status endpoint_of_service(const char *given, const char *service, const char *region,
                                 const struct profile *profile, struct arena *arena,
                                 const char **url, struct call *call);

/* `*url` is NULL if the environment names no container endpoint. */
tally_status endpoint_of_container(struct arena *arena, const char **url, struct call *call);

/* `*url` ends with a slash, or is NULL if the instance metadata service is disabled. */
tally_status endpoint_of_instance(const struct profile *profile, struct arena *arena,
                                  const char **url, struct call *call);

#endif
