/* Uses first_pack.c's operator in the one-call and the asynchronous form, and prints what it gets.
 */
#include <gpud/gpud.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char op[] = "first_scale";
static const gpud_attr factor = {"factor", GPUD_ATTR_INT, 0, {.integer = 3}};

static void check(gpud_status status) {
    if (status != GPUD_OK) {
        fprintf(stderr, "%s\n", gpud_error());
        exit(1);
    }
}

static void print_and_free(gpud_tensor *y, const gpud_result *result) {
    const int64_t *values = y->data;
    printf("%" PRId64 " %" PRId64 " on %s\n", values[0], values[1], result->device_name);
    gpud_free(y->data);
}

static void run_asynchronously(const gpud_tensor *x) {
    gpud_options options = {sizeof options, .timeout = 60, .user = "submitted"};
    gpud_result result = {sizeof result};
    gpud_request *request;
    gpud_value input, output;
    gpud_tensor y;
    check(gpud_request_new(NULL, &options, &request));
    check(gpud_request_input(request, x, &input));
    check(gpud_request_step(request, op, &input, 1, &factor, 1, &output, 1));
    check(gpud_request_output(request, output, NULL));
    check(gpud_submit(&request, 1, NULL));
    check(gpud_wait(request, -1, &result));
    check(gpud_request_take(request, output, &y));
    printf("%s ", (const char *)result.user);
    print_and_free(&y, &result);
    gpud_request_free(request);
}

int main(void) {
    const gpud_schema *schema;
    check(gpud_describe(NULL, GPUD_ON_DEFAULT, op, &schema));
    printf("%s(%s, %s)\n", schema->name, schema->inputs[0].name, schema->attrs[0].name);

    int32_t values[] = {2, 7};
    gpud_tensor x = {values, GPUD_I32, 1, {2}}, y = {0}, refused = {0};
    gpud_result result = {sizeof result};
    check(gpud_run(NULL, op, &x, 1, &factor, 1, &y, 1, NULL, &result));
    print_and_free(&y, &result);
    run_asynchronously(&x);

    values[1] = -7;
    if (gpud_run(NULL, op, &x, 1, NULL, 0, &refused, 1, NULL, NULL) == GPUD_INVALID)
        puts(gpud_error());
    return 0;
}
