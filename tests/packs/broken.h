#ifndef BROKEN_H
#define BROKEN_H

#include <stdint.h>

struct broken_job {
    const float *x;
    float *output;
    int64_t count;
};

#endif
