/* The certificate authorities to trust. They are found at run time, because a package that is built
 * on one distribution runs on another. */
#ifndef TALLY_AWS_CA_BUNDLE_H
#define TALLY_AWS_CA_BUNDLE_H

#include "aws/profile.h"

/* The path of a PEM file, or NULL. One that a setting names is returned even if it is missing, so
 * that a mistake fails the connection and never widens the trust. */
const char *ca_bundle_find(const struct profile *profile);

/* The system's own file, whatever the settings say. NULL if there is none. */
const char *ca_bundle_of_system(void);

#endif
