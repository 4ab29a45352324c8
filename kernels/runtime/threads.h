/* The process's pool of compute threads. */
#ifndef GPUD_RUNTIME_THREADS_H
#define GPUD_RUNTIME_THREADS_H

#include <gpud/pack.h>
#include <stdbool.h>

/* gpud_host's `parallel`, on the caller and up to `threads` - 1 helpers. While the pool serves one
 * caller, others work alone: the cores are taken anyway. */
void threads_run(uint32_t threads, int64_t count, int64_t grain, gpud_task *task, void *context);

/* The same. While the caller has only to wait for its helpers, it calls `poll` now and then. */
void threads_run_polling(uint32_t threads, int64_t count, int64_t grain, gpud_task *task,
                         void *context, void (*poll)(const void *argument), const void *argument);

/* Starts a detached thread that the application's signals never land on. Its stack is large enough
 * for operators, whatever RLIMIT_STACK says. */
bool thread_start(void *(*run)(void *), void *argument, const char *name);

#endif
