/* For every operator, a client rewrites its buffers while the daemon works on them. Another client
 * sends the original data at the same time and afterwards, and must get the right answers, so a
 * plan that was built from changing bytes would show. */
#include <sched.h>
#include <stdlib.h>

#include "support/daemon.h"

#include "faults/mutable_call.h"

enum { ROUNDS = 4 };

static gpud_request *submit(gpud_client *client, gpud_place place, const struct drawn_call *call,
                            const gpud_tensor *inputs, const gpud_tensor *outputs) {
    const gpud_schema *schema = &call->entry->schema;
    gpud_request *request;
    gpud_value in[CASE_OPERANDS], out[CASE_OPERANDS];
    assert_ok(gpud_request_new(client, ON(place), &request));
    for (size_t i = 0; i < call->input_count; i++)
        assert_ok(gpud_request_input(request, &inputs[i], &in[i]));
    assert_ok(gpud_request_step(request, schema->name, in, call->input_count, call->attrs,
                                call->attr_count, out, schema->output_count));
    for (size_t i = 0; i < schema->output_count && out[i] != GPUD_NO_VALUE; i++)
        assert_ok(gpud_request_output(request, out[i], &outputs[i]));
    assert_ok(gpud_submit(&request, 1, NULL));
    return request;
}

static void buffers_like(const gpud_tensor *layouts, size_t count, gpud_tensor *buffers) {
    for (size_t i = 0; i < count; i++) {
        buffers[i] = layouts[i];
        assert_ok(gpud_alloc(gpud_tensor_bytes(&layouts[i]), &buffers[i].data));
    }
}

static void rewrite_during_runs(gpud_client *rewriter, gpud_place place,
                                const struct mutable_call *subject) {
    const struct drawn_call *call = &subject->call;
    size_t output_count = call->output_count;
    gpud_tensor inputs[CASE_OPERANDS] = {0}, outputs[CASE_OPERANDS] = {0}, got[CASE_OPERANDS];
    buffers_like(call->inputs, call->input_count, inputs);
    buffers_like(call->outputs, output_count, outputs);
    for (int round = 0; round < ROUNDS; round++) {
        mutable_call_load(subject, round == ROUNDS - 1 ? HOSTILE : ORIGINAL, inputs);
        gpud_request *request = submit(rewriter, place, call, inputs, outputs), *honest = NULL;
        if (round > 0) {
            tensors_like(call->outputs, output_count, got);
            honest = submit(fixture.client, place, call, subject->versions[ORIGINAL], got);
        }
        gpud_status status;
        for (int turn = 1; (status = gpud_wait(request, 0, NULL)) == GPUD_PENDING; turn++) {
            if (round < ROUNDS - 1)
                mutable_call_rewrite(subject, inputs, outputs, random_bits());
            if (turn % 64 == 0)
                sched_yield();
        }
        if (status != GPUD_INVALID)
            assert_ok(status);
        gpud_request_free(request);
        if (honest) {
            assert_ok(gpud_wait(honest, -1, NULL));
            mutable_call_check(subject, got);
            gpud_request_free(honest);
        }
    }
    for (size_t i = 0; i < CASE_OPERANDS; i++) {
        gpud_free(inputs[i].data);
        gpud_free(outputs[i].data);
    }
}

static void rewrite_for_every_operator(enum with_gpu gpu) {
    gpud_client *rewriter;
    daemon_start(gpu);
    assert_ok(gpud_client_open(fixture.socket, &rewriter));
    for (size_t op = 0; op < registry_get()->count; op++) {
        struct mutable_call subject;
        random_seed(op);
        mutable_call_make(op, gpu ? 600 : 60000, &subject);
        rewrite_during_runs(rewriter, gpu ? GPUD_ON_GPU : GPUD_ON_DAEMON, &subject);
        tensors_free();
        if (daemon_figure(gpu ? "\"gpu\"" : "\"cpu\"", "restarts") != 0)
            fail_msg("%s cost a worker", subject.call.entry->schema.name);
    }
    gpud_client_close(rewriter);
}

static void a_rewriting_client_hurts_only_itself_on_the_cpu(void **state) {
    (void)state;
    rewrite_for_every_operator(WITHOUT_GPU);
}

static void a_rewriting_client_hurts_only_itself_on_the_gpu(void **state) {
    (void)state;
    rewrite_for_every_operator(WITH_GPU);
    assert_true(simgpu_counter("launches") >= (long)registry_get()->count * ROUNDS);
    assert_int_equal(simgpu_counter("findings"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_rewriting_client_hurts_only_itself_on_the_cpu),
        FIXTURE_TEST(a_rewriting_client_hurts_only_itself_on_the_gpu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
