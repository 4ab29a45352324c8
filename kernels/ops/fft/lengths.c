/* Which radices a length is made of, and which lengths are fast. */
#include <math.h>

#include "kernels/ops/fft/tables.h"

/* With the nanoseconds that a pass takes for 64 bytes. Larger radices come first, because the
 * first pass needs no twiddles and the last has the strides that caches like least. */
static const struct radix {
    int32_t radix;
    bool on_gpu;
    double cost;
} radices[] = {{20, false, 0.85}, {12, false, 0.68}, {10, false, 0.66}, {9, false, 0.70},
               {8, true, 0.56},   {7, true, 0.62},   {6, true, 0.54},   {5, true, 0.52},
               {4, true, 0.46},   {3, true, 0.46},   {2, true, 0.44}};
enum { RADIX_COUNT = sizeof radices / sizeof *radices };

static double prime_cost(int64_t prime) {
    return 0.6 + 0.12 * (double)prime;
}

/* Leaves the factors above `largest`. */
static int64_t rough_part(int64_t length, int64_t largest) {
    for (int64_t factor = 2; factor <= largest && length > 1; factor++)
        while (length % factor == 0)
            length /= factor;
    return length;
}

bool fft_is_smooth(int64_t length, int64_t largest) {
    return rough_part(length, largest) == 1;
}

/* The least cost of `length` from radices[first] on, and the radix that it begins with. */
static double cheapest(int64_t length, enum fft_radix_set set, int first, int *choice) {
    double least = length == 1 ? 0 : INFINITY;
    for (int r = first, next; r < RADIX_COUNT && length > 1; r++) {
        if (length % radices[r].radix || (set == FFT_GPU_RADICES && !radices[r].on_gpu))
            continue;
        double cost = radices[r].cost + cheapest(length / radices[r].radix, set, r, &next);
        if (cost < least) {
            least = cost;
            *choice = r;
        }
    }
    return least;
}

double fft_passes_cost(int64_t length, enum fft_radix_set set) {
    double cost = 0;
    int64_t rough = rough_part(length, 7);
    length /= rough;
    for (int64_t prime = 11; rough > 1; prime += 2)
        for (; rough % prime == 0; rough /= prime)
            cost += prime_cost(prime);
    int choice;
    return cost + cheapest(length, set, 0, &choice);
}

void fft_choose_radices(int32_t length, enum fft_radix_set set, struct fft_passes *passes) {
    *passes = (struct fft_passes){.length = length};
    int64_t rough = rough_part(length, 7), smooth = length / rough;
    for (int32_t prime = 11; rough > 1; prime += 2)
        for (; rough % prime == 0; rough /= prime)
            passes->pass[passes->count++].radix = prime;
    for (int choice = 0; smooth > 1; smooth /= radices[choice].radix) {
        cheapest(smooth, set, choice, &choice);
        passes->pass[passes->count++].radix = radices[choice].radix;
    }
}

/* Time, in units of its own, that rises slowly with the odd factors. Most of a transform's time
 * goes into moving data, and a caller's other work grows with the length too. */
static double weight(int64_t length, int threes, int fives, int sevens) {
    double ragged = length % 4 ? 0.03 : length % 8 ? 0.01 : 0;
    return (double)length * (1 + ragged + 0.004 * threes + 0.004 * fives + 0.012 * sevens);
}

int64_t fft_fast_length(int64_t least) {
    int64_t best = 2, bound = least + least / 2;
    double lightest = INFINITY;
    for (int64_t by7 = 1, sevens = 0; by7 <= bound; by7 *= 7, sevens++) {
        for (int64_t by5 = by7, fives = 0; by5 <= bound; by5 *= 5, fives++) {
            for (int64_t odd = by5, threes = 0; odd <= bound; odd *= 3, threes++) {
                int64_t length = 2 * odd;
                while (length < least)
                    length *= 2;
                double its_weight = weight(length, (int)threes, (int)fives, (int)sevens);
                if (its_weight < lightest) {
                    lightest = its_weight;
                    best = length;
                }
            }
        }
    }
    return best;
}
