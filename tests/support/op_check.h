/* Runs an operator on every path within one process: the reference, each instruction set with one
 * and with several threads, and the GPU kernels on the simulated driver.
 *
 * A test takes the group's state, and hands it to op_check(). Listing it with ON_CPU_AND_GPU makes
 * two tests of it; in a build without CUDA, the second is skipped. */
#ifndef GPUD_TESTS_OP_CHECK_H
#define GPUD_TESTS_OP_CHECK_H

#include <gpud/pack.h>

#include "support/test.h"

/* A tensor of zeros that ends, or half of the time begins, at an inaccessible page. It is freed
 * with all others by tensors_free(), which also runs after each test. */
gpud_tensor tensor_new(gpud_dtype dtype, uint32_t rank, const int64_t *shape);
void tensors_free(void);

#define TENSOR(dtype, ...) \
    tensor_new(dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* A complex tensor as a flat real one; any other as it is. */
gpud_tensor tensor_real_parts(const gpud_tensor *tensor);

/* For real dtypes. Integers are truncated. */
void tensor_randomize(const gpud_tensor *tensor, double least, double bound);
void tensor_assign(const gpud_tensor *tensor, const double *values);

#define ATTR_BOOL(name, v) ((gpud_attr){name, GPUD_ATTR_BOOL, 0, {.integer = (v)}})
#define ATTR_INT(name, v) ((gpud_attr){name, GPUD_ATTR_INT, 0, {.integer = (v)}})
#define ATTR_FLOAT(name, v) ((gpud_attr){name, GPUD_ATTR_FLOAT, 0, {.real = (v)}})
#define ATTR_CHOICE(name, v) ((gpud_attr){name, GPUD_ATTR_CHOICE, 0, {.choice = (v)}})
#define ATTR_INTS(name, count, v) ((gpud_attr){name, GPUD_ATTR_INTS, count, {.ints = (v)}})

struct backend;
struct error;
struct program;

enum { CASE_OPERANDS = GPUD_MAX_OPERANDS, CASE_ATTRS = 12 };

struct op_case {
    const char *op;
    gpud_tensor inputs[CASE_OPERANDS]; /* Up to the first without a dtype. */
    gpud_attr attrs[CASE_ATTRS];       /* Up to the first without a name. */
    /* Each element must be within atol + rtol |want| of the reference's; NaN matches NaN. If
     * rel_l2 is set, the whole output's relative error must be within that instead. */
    double rtol, atol, rel_l2;
    gpud_callback *run_gpu; /* Optional: runs in place of the operator's. */
};

/* Whether the reference takes the case, its data included. */
bool op_accepts(const struct op_case *test);

/* The reference's outputs, as tensors from tensor_new(). Returns how many. */
uint32_t op_reference(const struct op_case *test, gpud_tensor *outputs);

/* Every fast path agrees with the reference, and bit for bit with itself on more threads. */
void op_check(void **state, const struct op_case *test);

/* The reference gives `want` as output `index`, within the case's tolerance. */
void op_check_values(const struct op_case *test, uint32_t index, const double *want);

/* Every path refuses as invalid, with one message, which contains `part`. */
void op_check_refused(void **state, const struct op_case *test, const char *part);

/* For tests that run programs themselves. simulated_gpu() skips the test in a build without CUDA.
 */
struct backend *simulated_gpu(void);
/* On the GPU, runs take turns between exact allocations and gathering small tensors. */
gpud_status run_program(struct program *program, struct backend *backend, struct error *error);
struct backend cpu_with(gpud_isa isa, uint32_t threads);
void op_case_print(const struct op_case *test, const char *path);

int op_check_teardown(void **state);
extern char op_check_cpu, op_check_gpu;

#define OP_TEST(test) \
    { #test, test, NULL, op_check_teardown, &op_check_cpu }
#define ON_GPU(test) \
    { #test "_on_gpu", test, NULL, op_check_teardown, &op_check_gpu }
#define ON_CPU_AND_GPU(test) OP_TEST(test), ON_GPU(test)

#endif
