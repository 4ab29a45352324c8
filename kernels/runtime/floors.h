/* The rates of a GPU's plain copies, which `gpudctl bench` judges operators by. It asks for them as
 * for an operator that is not listed, so the request is queued, limited and timed out like any
 * other. This is no part of the public interface. */
#ifndef GPUD_RUNTIME_FLOORS_H
#define GPUD_RUNTIME_FLOORS_H

/* Has no inputs, and one attribute: `bytes`, the length of each copy. */
#define FLOORS_OP "gpu.floors"

enum { FLOORS_MOST_BYTES = 1 << 30 };

/* Its output, as float64. The rates are in bytes a second, and 0 if they cannot be measured. */
struct floors {
    double memory;           /* Counts the bytes read and the bytes written. */
    double upload, download; /* From and to memory that the driver has allocated and pinned. */
    double cache_bytes;      /* The size of L2. */
};

extern const struct op_entry floors_entry;

#endif
