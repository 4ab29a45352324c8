/* Where the daemon finds a request's operands: in place, or copied to one staging block. */
#ifndef GPUD_CLIENT_LAYOUT_H
#define GPUD_CLIENT_LAYOUT_H

#include "client/lib/connection/quota.h"
#include "client/lib/request/request.h"

struct layout {
    size_t staged_bytes;
    uint64_t largest_arena; /* That the daemon would map beside the other regions. */
    struct region_set in_place;
};

/* Sets each operand's region and offset. Fails, in the request's error, if the request is past a
 * limit of the daemon's by itself. */
gpud_status layout_choose(gpud_request *request, struct layout *layout);

#endif
