/* How fast this CPU runs operators, for turning their cost estimates into time. */
#ifndef GPUD_RUNTIME_CPU_SPEED_H
#define GPUD_RUNTIME_CPU_SPEED_H

/* The nanoseconds that one thread takes for each unit of an operator's `cost`, with the instruction
 * set in use. It is 1 on the CPU that the built-in costs were fitted on, a Zen 4 with AVX-512.
 *
 * The first call measures it, in about 0.1 ms; later calls return the same number. It takes no
 * lock, so any thread may call it, also after a fork. */
double cpu_cost_scale(void);

#endif
