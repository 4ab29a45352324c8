/* Each thread's last error, which gpud_error() reads. It needs no lock. */
#ifndef GPUD_CLIENT_THREAD_ERROR_H
#define GPUD_CLIENT_THREAD_ERROR_H

#include "base/error.h"

struct error *thread_error(void);

#define refuse_null(function, argument) \
    fail(thread_error(), GPUD_INVALID, "%s: %s is NULL", function, argument)

#endif
