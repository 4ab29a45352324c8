/* drain, resume, cancel and stop: what root and the daemon's own user may ask of it. */
#ifndef GPUD_SERVER_COMMAND_H
#define GPUD_SERVER_COMMAND_H

#include "daemon/server/session.h"

void commands_start(uv_loop_t *loop, void (*stop)(const char *why));

void command_take(struct session *session, uint64_t id, const char *command);

/* Drains or resumes for a sender that is known to be allowed to. `sender` is for the log. */
void commands_set_drained(bool is_drained, const char *sender);

/* Answers those that are done. Call it whenever a device has changed. */
void commands_update(void);

#endif
