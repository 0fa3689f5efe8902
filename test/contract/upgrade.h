/* What every engine promises of a store in format 1. Each takes the URL of one. */
#ifndef TALLY_TEST_CONTRACT_UPGRADE_H
#define TALLY_TEST_CONTRACT_UPGRADE_H

#include "contract/suite.h"

/* The text of an export. */
const char *export_text(tally_store *from);

/* Uses the store, upgrades it beside a handle that is writing, and uses what format 2 adds. It has
 * at least one event. */
void assert_upgrades_beside_a_writer(const char *url);

/* For a store whose upgrade may have been interrupted, and whose export was `before`. */
void assert_upgrade_can_be_finished(const char *url, const char *before);

/* For an empty store. */
void assert_keys_are_imported_only_after_an_upgrade(const char *url);

#endif
