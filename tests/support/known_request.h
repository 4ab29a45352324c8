/* A request whose right answer is known, for programs that make many. It uses the public header
 * alone, and allocates only through it. */
#ifndef GPUD_TESTS_KNOWN_REQUEST_H
#define GPUD_TESTS_KNOWN_REQUEST_H

#include <gpud/gpud.h>
#include <stdbool.h>

enum known_request_work { ONE_STEP, CHAIN, WITH_PLAN, WORK_KINDS };

/* The last is a constant for an input, and left to the library for an output. */
enum known_request_memory { ORDINARY, BUFFER, LIBRARYS_OWN, MEMORY_KINDS };

enum { KNOWN_FLOATS_PER_ITEM = 4, KNOWN_MODES = 16 };

struct known_request {
    enum known_request_work work;
    enum known_request_memory input_memory, output_memory;
    uint32_t length, seed;
    float *storage; /* KNOWN_FLOATS_PER_ITEM times `length`, for the ordinary memory. */

    gpud_request *request;
    gpud_value value;
    gpud_tensor input, output;
    float grid[KNOWN_MODES][2];
};

/* Builds the request. Call known_request_end() after a failure too. */
gpud_status known_request_begin(struct known_request *known, gpud_client *client,
                                const gpud_options *options);

/* After the request has succeeded. Says on stderr what is wrong. */
bool known_request_is_right(struct known_request *known);

void known_request_end(struct known_request *known);

#endif
