/* Stops a call whose result nobody wants.
 *
 * For a built-in operator, `parallel` checks between ranges and, once the call is stopped, does not
 * return: it jumps back to call_invoke(). The operator's next pass would otherwise read what the
 * skipped ranges never wrote. That is safe because built-in operators hold nothing across
 * `parallel` but what the host gave them. A pack may, so it stops only by `should_stop`. */
#include <math.h>
#include <string.h>

#include "kernels/runtime/call.h"
#include "kernels/runtime/threads.h"

/* Steps and ranges that are estimated to be shorter than this are not interrupted. */
enum { CHECK_NANOSECONDS = 5000000 };

/* An estimate cannot see the data, so a range is also at most this many grains of some 50 us. */
enum { CHECK_GRAINS = 32 };

int call_should_stop(const gpud_call *api) {
    struct call *call = (struct call *)api;
    const struct program *program = call->program;
    struct error ignored;
    if (!call->is_stopped && program->stop && program->stop(program->stop_context, &ignored))
        call->is_stopped = true;
    return call->is_stopped;
}

struct checked_task {
    const gpud_call *call;
    gpud_task *task;
    void *context;
    int64_t range; /* The items between two checks; a multiple of the grain. */
};

static void run_checked(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct checked_task *checked = context;
    while (begin < end && !call_should_stop(checked->call)) {
        int64_t next = end - begin > checked->range ? begin + checked->range : end;
        checked->task(checked->context, begin, next, thread);
        begin = next;
    }
}

/* The items between two checks; `count` or more if none is needed. */
static int64_t checked_range(struct call *call, int64_t count, int64_t grain) {
    if (call->cost < 0)
        call->cost = step_cost(call->program, call->step);
    double grains = (double)count / (double)grain * (CHECK_NANOSECONDS / (call->cost + 1));
    return grains >= CHECK_GRAINS && count / CHECK_GRAINS < grain
               ? count
               : ((int64_t)fmin(grains, CHECK_GRAINS) + 1) * grain;
}

/* Only the calling thread can notice its interrupt, so it must ask while it waits for the others.
 */
static void poll_while_waiting(const void *call) {
    call_should_stop(call);
}

static __attribute__((noinline)) void run_shared(struct call *call, int64_t count, int64_t grain,
                                                 gpud_task *task, void *context) {
    const gpud_call *api = &call->api;
    struct checked_task checked = {api, task, context,
                                   call->exit ? checked_range(call, count, grain) : count};
    /* Passes that are each too short to interrupt can add up to a long time. */
    if (checked.range < count || (call->exit && call_should_stop(api))) {
        task = run_checked;
        context = &checked;
    }
    threads_run_polling(api->threads, count, grain, task, context, poll_while_waiting, api);
}

void call_parallel(gpud_call *api, int64_t count, int64_t grain, gpud_task *task, void *context) {
    struct call *call = (struct call *)api;
    grain = grain > 1 ? grain : 1;
    if (count > grain)
        run_shared(call, count, grain, task, context);
    else if (count > 0 && !(call->exit && call->is_stopped))
        task(context, 0, count, 0);
    if (call->exit && call->is_stopped)
        longjmp(*call->exit, 1);
}

gpud_status call_copy(struct call *call, void *to, const void *from, size_t bytes) {
    enum { PIECE = 4 << 20 };
    for (size_t done = 0; done < bytes; done += PIECE) {
        if (done && call_should_stop(&call->api))
            return call_settle(call, GPUD_OK);
        memcpy((char *)to + done, (const char *)from + done,
               bytes - done < PIECE ? bytes - done : PIECE);
    }
    return GPUD_OK;
}

gpud_status call_invoke(struct call *call, gpud_callback *run, gpud_plan_builder *builder,
                        const void *key, void **plan) {
    jmp_buf exit, *const outer = call->exit;
    const struct resource *const mark = call->resources;
    call->exit = call->program->stop && call->step->entry->is_builtin ? &exit : NULL;
    if (setjmp(exit) == 0) {
        gpud_status returned = builder ? builder(&call->api, key, plan) : run(&call->api);
        if (returned)
            call_settle(call, returned);
    }
    call->exit = outer;
    if (builder)
        call_free_host_memory(call, mark);
    return call->is_stopped ? call_settle(call, GPUD_OK) : call->status;
}
