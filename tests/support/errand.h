/* A request whose right answer is known, for programs that make many. It uses the public header
 * alone, and allocates only through it. */
#ifndef GPUD_TESTS_ERRAND_H
#define GPUD_TESTS_ERRAND_H

#include <gpud/gpud.h>
#include <stdbool.h>

enum errand_work { ONE_STEP, CHAIN, WITH_PLAN, ERRAND_WORKS };

/* The last is a constant for an input, and left to the library for an output. */
enum errand_memory { ORDINARY, BUFFER, LIBRARYS_OWN, ERRAND_MEMORIES };

enum { ERRAND_ROOM_PER_ITEM = 4, ERRAND_MODES = 16 };

struct errand {
    enum errand_work work;
    enum errand_memory input_memory, output_memory;
    uint32_t length, seed;
    float *room; /* ERRAND_ROOM_PER_ITEM times `length`, for the ordinary memory. */

    gpud_request *request;
    gpud_value value;
    gpud_tensor input, output;
    float grid[ERRAND_MODES][2];
};

/* Builds the request. Call errand_end() after a failure too. */
gpud_status errand_begin(struct errand *errand, gpud_client *client, const gpud_options *options);

/* After the request has succeeded. Says on stderr what is wrong. */
bool errand_is_right(struct errand *errand);

void errand_end(struct errand *errand);

#endif
