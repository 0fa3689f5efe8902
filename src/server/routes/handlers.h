/* The handlers that the table of routes names. */
#ifndef TALLY_SERVER_ROUTES_HANDLERS_H
#define TALLY_SERVER_ROUTES_HANDLERS_H

#include "server/route.h"

handler_fn handle_append;
handler_fn handle_checkpoint_acquire;
handler_fn handle_checkpoint_advance;
handler_fn handle_checkpoint_delete;
handler_fn handle_checkpoint_get;
handler_fn handle_checkpoint_list;
handler_fn handle_checkpoint_release;
handler_fn handle_checkpoint_renew;
handler_fn handle_checkpoint_reset;
handler_fn handle_checkpoint_skip;
handler_fn handle_checkpoint_wait;
handler_fn handle_console;
handler_fn handle_console_redirect;
handler_fn handle_count;
handler_fn handle_counter_current;
handler_fn handle_counter_delete;
handler_fn handle_counter_list;
handler_fn handle_counter_next;
handler_fn handle_counter_reset;
handler_fn handle_dcb_append;
handler_fn handle_dcb_read;
handler_fn handle_erase;
handler_fn handle_head;
handler_fn handle_health;
handler_fn handle_metrics;
handler_fn handle_openapi;
handler_fn handle_read;
handler_fn handle_stats;
handler_fn handle_status;
handler_fn handle_subscribe;

#endif
