/* The GPU code of the built-in operators. Only the daemon links it. */
#ifndef GPUD_KERNELS_FATBINS_H
#define GPUD_KERNELS_FATBINS_H

/* One for each .cu file; ends with NULL. Kernel names are unique across all of them, and any
 * built-in operator may launch any of those kernels. */
extern const void *const builtin_fatbins[];

#endif
