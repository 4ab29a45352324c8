/* Stops a call whose result nobody wants.
 *
 * For a built-in operator, `parallel` checks between ranges and, once the call is stopped, does not
 * return: it jumps back to call_invoke(). The operator's next pass would otherwise read what the
 * skipped ranges never wrote. That is safe because built-in operators hold nothing across
 * `parallel` but what the host gave them. A pack may, so it stops only by `should_stop`. */
#include "kernels/runtime/call.h"
#include "kernels/runtime/threads.h"

/* Steps and ranges that are estimated to be shorter than this are not interrupted. */
enum { CHECK_NANOSECONDS = 25000000 };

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

void call_parallel(gpud_call *api, int64_t count, int64_t grain, gpud_task *task, void *context) {
    struct call *call = (struct call *)api;
    if (call->exit && count > grain && call->cost < 0)
        call->cost = step_cost(call->program, call->step);
    if (call->exit && call->cost > CHECK_NANOSECONDS) {
        grain = grain > 1 ? grain : 1;
        int64_t grains = (int64_t)((double)count * (CHECK_NANOSECONDS / call->cost)) / grain + 1;
        threads_run(api->threads, count, grain, run_checked,
                    &(struct checked_task){api, task, context, grains * grain});
    } else {
        threads_run(api->threads, count, grain, task, context);
    }
    if (call->exit && call->is_stopped)
        longjmp(*call->exit, 1);
}

static void settle_stop(struct call *call) {
    if (call->is_stopped && !call->status)
        call->status = call->program->stop(call->program->stop_context, call->error);
}

gpud_status call_invoke(struct call *call, gpud_callback *run, gpud_plan_builder *builder,
                        const void *key, void **plan) {
    jmp_buf exit, *const outer = call->exit;
    call->exit = call->program->stop && call->step->entry->is_builtin ? &exit : NULL;
    if (setjmp(exit) == 0) {
        gpud_status returned = builder ? builder(&call->api, key, plan) : run(&call->api);
        settle_stop(call);
        call_settle(call, returned);
    }
    call->exit = outer;
    settle_stop(call);
    return call->status;
}
