/* The rates of a GPU's plain copies, which `gpudctl bench` judges operators by. It asks for them as
 * for an operator that is not listed, so the request is queued, limited and timed out like any
 * other. This is no part of the public interface, but gpudctl and the daemon may be of different
 * releases, so the name and the output stay as they are. */
#ifndef GPUD_RUNTIME_COPY_RATES_H
#define GPUD_RUNTIME_COPY_RATES_H

/* Has no inputs. `bytes` is the length of each copy. With `duplex`, which daemons before 0.2
 * refuse, uploads and downloads of half that length run at the same time, and the rates are theirs.
 */
#define COPY_RATES_OP "gpu.floors"

enum { COPY_RATES_BYTES, COPY_RATES_DUPLEX }; /* Its attributes. */

enum { COPY_RATES_MOST_BYTES = 1 << 30 };

/* Its output, as float64. The rates are in bytes a second, and 0 if they cannot be measured. */
struct copy_rates {
    double memory;           /* Counts the bytes read and the bytes written. */
    double upload, download; /* From and to memory that the driver has allocated and pinned. */
    double cache_bytes;      /* The size of L2. */
};

extern const struct op_entry copy_rates_entry;

#endif
