/* Admits a client's questions for the workers, and passes their answers back. */
#ifndef GPUD_SERVER_QUESTION_H
#define GPUD_SERVER_QUESTION_H

#include "daemon/server/session.h"

bool is_for_worker(const envelope *message);

/* Takes over the message. */
void question_take(struct session *session, envelope *message);

#endif
