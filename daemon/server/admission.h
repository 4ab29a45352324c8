/* Which connections the daemon keeps when there are too many. One user may have all of
 * --max-connections while nobody else wants any, and gives them up as others come. Any of these
 * functions but the last three may close connections. */
#ifndef GPUD_SERVER_ADMISSION_H
#define GPUD_SERVER_ADMISSION_H

#include "daemon/server/session.h"

/* For a connection that has just been accepted. */
void admission_enter(struct session *session);

/* For its Hello: admits it, puts it on standby, or fails. */
gpud_status admission_for_hello(struct session *session, struct error *error);

/* For a Run or a region: fails if the connection is on standby and cannot be admitted. */
gpud_status admission_for_work(struct session *session, struct error *error);

/* After it has been read: counts the descriptors that are waiting for their messages. */
void admission_count_descriptors(struct session *session);

void admission_leave(struct session *session);
size_t admission_count(enum admission admission);

/* Any open connection, or NULL. */
struct session *admission_any(void);

#endif
