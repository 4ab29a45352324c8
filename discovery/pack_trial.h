/* Tries each pack in a child process, so that one that crashes or hangs can be left out. */
#ifndef GPUD_DISCOVERY_PACK_TRIAL_H
#define GPUD_DISCOVERY_PACK_TRIAL_H

/* Loads each pack in a child, and adds those that crash, exit or hang to PACKS_LEFT_OUT. They get a
 * third of the probe timeout. Call it while the process has one thread, before the registry is
 * first used. */
void packs_try_all(double probe_timeout);

/* Adds a problem to PACKS_LEFT_OUT, unless it is there. */
void packs_leave_out(const char *problem);

#endif
