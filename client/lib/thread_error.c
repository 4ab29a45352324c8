#include "client/lib/thread_error.h"

#include <gpud/gpud.h>

struct error *thread_error(void) {
    static _Thread_local struct error error;
    return &error;
}

const char *gpud_error(void) {
    return thread_error()->message;
}
