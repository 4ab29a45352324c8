/* Calls of every operator, with any shapes, attributes and data: on one instruction set, or with
 * --gpu on the simulated GPU. Beyond not crashing, a call must give the same bits twice, whatever
 * its scratch memory and outputs held before, and refuse and compute as the reference does. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/recipe.h"

#include "base/machine.h"
#include "fuzz.h"
#include "kernels/common/element.h"
#include "kernels/common/tensor.h"
#include "kernels/runtime/backend.h"

enum {
    SEEDS_PER_OPERATOR = 12,
    MUTATION_TRIES = 10,
    MOST_SCRATCH = 16 << 20,
    MOST_OPERATORS = 256
};

struct budget {
    double elements, cost;
};

static const struct budget on_cpu = {300000, 2.5e6}, on_gpu = {6000, 1e5}, compared = {3000, 1.7e5};

struct outcome {
    struct error error;
    gpud_tensor outputs[CASE_OPERANDS];
};

static uint8_t garbage;
static unsigned long successes[MOST_OPERATORS][GPUD_ISA_AVX512 + 1];

static bool is_within(const struct drawn_call *call, struct budget budget) {
    return call->elements <= budget.elements && call->cost <= budget.cost;
}

static void *dirty_scratch(struct backend *backend, size_t bytes, struct error *error) {
    (void)backend;
    if (bytes > MOST_SCRATCH) {
        fail_no_memory(error);
        return NULL;
    }
    void *memory = host_alloc(bytes, error);
    return memory ? memset(memory, garbage, bytes) : NULL;
}

static struct backend dirty_cpu(gpud_isa isa, uint32_t threads) {
    struct backend backend = cpu_with(isa, threads);
    backend.alloc = dirty_scratch;
    return backend;
}

static void run(const struct drawn_call *call, const gpud_tensor *inputs, struct backend *backend,
                struct outcome *outcome) {
    garbage = garbage == 0x5a ? 0xff : 0x5a;
    tensors_like(call->outputs, call->output_count, outcome->outputs);
    for (uint32_t i = 0; i < call->output_count; i++)
        memset(outcome->outputs[i].data, garbage, gpud_tensor_bytes(&call->outputs[i]));
    gpud_status status = drawn_call_run(call, inputs, outcome->outputs, backend, &outcome->error);
    if (status == GPUD_OK)
        outcome->error = (struct error){0};
    else if (status != GPUD_INVALID && status != GPUD_NO_MEMORY && status != GPUD_TOO_LARGE)
        fuzz_abort("status %d: %s", status, outcome->error.message);
}

/* Returns whether both have outputs. */
static bool require_same_status(const struct outcome *a, const struct outcome *b) {
    gpud_status first = a->error.status, second = b->error.status;
    if (first > GPUD_INVALID || second > GPUD_INVALID) /* Each path needs its own memory. */
        return false;
    if (strcmp(a->error.message, b->error.message) != 0)
        fuzz_abort("one run says \"%s\", another \"%s\"", a->error.message, b->error.message);
    return first == GPUD_OK;
}

/* Which of two NaNs an instruction passes on depends on the order of its operands. */
static void require_same_bits(const gpud_tensor *first, const gpud_tensor *second) {
    if (memcmp(first->data, second->data, gpud_tensor_bytes(first)) == 0)
        return;
    gpud_tensor a = tensor_real_parts(first), b = tensor_real_parts(second);
    size_t bytes = gpud_dtype_bytes(a.dtype);
    for (int64_t i = 0, count = gpud_tensor_elements(&a); i < count; i++) {
        double x = element_get(&a, i), y = element_get(&b, i);
        if (memcmp((char *)a.data + i * bytes, (char *)b.data + i * bytes, bytes) != 0 &&
            !(isnan(x) && isnan(y)))
            fuzz_abort("element %ld is %.17g in one run and %.17g in another", (long)i, x, y);
    }
}

static void check_against_reference(const struct drawn_call *call, const gpud_tensor *inputs,
                                    const struct outcome *got, bool is_tame) {
    struct backend scalar = dirty_cpu(GPUD_ISA_SCALAR, 1);
    struct outcome want;
    run(call, inputs, &scalar, &want);
    struct error error;
    if (require_same_status(got, &want) && is_tame && drawn_call_is_tame(call) &&
        !drawn_call_agrees(call, inputs, got->outputs, want.outputs, &error))
        fuzz_abort("%s", error.message);
}

/* The first run's inputs touch inaccessible pages, which stop what the sanitizer does not see, such
 * as a gather. The second's are the sanitizer's, which guards both of their ends. */
static void check_call(const struct call_recipe *recipe, const struct drawn_call *call,
                       bool uses_gpu) {
    gpud_tensor inputs[CASE_OPERANDS], copies[CASE_OPERANDS];
    bool is_tame = true;
    tensors_like(call->inputs, call->input_count, inputs);
    for (size_t i = 0; i < call->input_count; i++) {
        size_t bytes = gpud_tensor_bytes(&inputs[i]);
        copies[i] = inputs[i];
        is_tame &= recipe_fill(&recipe->data[i], call, &inputs[i]);
        fuzz_require(copies[i].data = malloc(bytes ? bytes : 1));
        memcpy(copies[i].data, inputs[i].data, bytes);
    }
    gpud_isa isa = GPUD_ISA_BASELINE + recipe->isa % machine_isa();
    struct backend alone = dirty_cpu(isa, 1), threaded = dirty_cpu(isa, 2 + recipe->threads % 4);
    struct outcome first, second;
    run(call, inputs, uses_gpu ? simulated_gpu() : &alone, &first);
    if (!uses_gpu) {
        run(call, copies, &threaded, &second);
        bool have_outputs = require_same_status(&first, &second);
        for (uint32_t i = 0; have_outputs && i < call->output_count; i++)
            require_same_bits(&first.outputs[i], &second.outputs[i]);
    }
    if (is_within(call, compared))
        check_against_reference(call, inputs, &first, is_tame);
    if (first.error.status == GPUD_OK && gpud_tensor_elements(&call->outputs[0]) > 0)
        successes[recipe->op % registry_get()->count][uses_gpu ? 0 : isa]++;

    for (size_t i = 0; i < call->input_count; i++) {
        fuzz_require(memcmp(copies[i].data, inputs[i].data, gpud_tensor_bytes(&inputs[i])) == 0);
        free(copies[i].data);
    }
    plan_cache_clear(uses_gpu ? simulated_gpu()->plans : alone.plans);
    tensors_free();
}

/* tests/fuzz/run fails if any of these is 0. */
static void print_successes(void) {
    const struct registry *registry = registry_get();
    bool uses_gpu = fuzz_has_flag("--gpu");
    for (size_t op = 0; op < registry->count; op++) {
        fprintf(stderr, "ran %-30s", registry->entries[op]->schema.name);
        for (gpud_isa isa = !uses_gpu; isa <= (uses_gpu ? 0 : machine_isa()); isa++)
            fprintf(stderr, " %s=%lu", uses_gpu ? "gpu" : isa_names[isa], successes[op][isa]);
        fprintf(stderr, "\n");
    }
}

/* skip_gram's validation draws a window for each token, which takes seconds at its limit. */
static bool is_slow_to_validate(const struct drawn_call *call) {
    return strcmp(call->entry->schema.name, "skip_gram") == 0 && call->inputs[0].rank == 1 &&
           (double)call->inputs[0].shape[0] > on_cpu.elements;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool has_started, uses_gpu, is_verbose;
    if (!has_started) {
        has_started = true;
        uses_gpu = fuzz_has_flag("--gpu");
        is_verbose = fuzz_has_flag("--print");
        atexit(print_successes);
    }
    struct call_recipe recipe = {0};
    memcpy(&recipe, data, size < sizeof recipe ? size : sizeof recipe);
    struct drawn_call call;
    call_recipe_draw(&recipe, &call);
    if (is_verbose)
        drawn_call_print(&call);
    if (is_slow_to_validate(&call))
        return 0;

    struct error error = {0};
    gpud_status status = drawn_call_infer(&call, &error);
    fuzz_require(status == GPUD_OK || (status == GPUD_INVALID && error.message[0]));
    fuzz_require(call.cost >= 0 && isfinite(call.cost));
    if (status == GPUD_OK && is_within(&call, uses_gpu ? on_gpu : on_cpu))
        check_call(&recipe, &call, uses_gpu);
    return 0;
}

/* Half have data that every operator takes: the first style, at the first scale, unspoilt. */
void fuzz_make_seeds(void) {
    bool uses_gpu = fuzz_has_flag("--gpu");
    random_seed(1);
    for (size_t op = 0; op < registry_get()->count; op++) {
        for (int i = 0; i < SEEDS_PER_OPERATOR / (uses_gpu ? 3 : 1); i++) {
            struct call_recipe recipe;
            struct drawn_call call;
            recipe_find(op, 40, uses_gpu ? 300 : i < 9 ? 2000 : 60000, &recipe, &call);
            recipe.isa = (uint8_t)(i / 2);
            for (size_t k = 0; i % 2 && k < CASE_OPERANDS; k++)
                recipe.data[k] = (struct data_recipe){0};
            fuzz_add_seed(&recipe, sizeof recipe);
        }
    }
}

/* One of the bytes that matter to the recipe's operator. */
static uint8_t *random_place(struct call_recipe *recipe) {
    const struct registry *registry = registry_get();
    const gpud_schema *schema = &registry->entries[recipe->op % registry->count]->schema;
    const struct {
        void *start;
        size_t bytes;
    } parts[] = {{recipe, offsetof(struct call_recipe, arguments.inputs)},
                 {recipe->arguments.inputs, schema->input_count * sizeof(struct input_recipe)},
                 {recipe->arguments.attrs, schema->attr_count * sizeof(struct attr_recipe)},
                 {recipe->data, schema->input_count * sizeof(struct data_recipe)}};
    size_t part = random_bits() % COUNT_OF(parts);
    part = parts[part].bytes ? part : 0;
    return (uint8_t *)parts[part].start + random_bits() % parts[part].bytes;
}

/* libFuzzer's own mutations shift and drop bytes, which would change every member at once. Most
 * changes that make the call invalid or too large are tried again. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    struct call_recipe before = {0}, recipe;
    struct drawn_call call;
    struct error error;
    fuzz_require(most >= sizeof recipe);
    memcpy(&before, data, size < sizeof before ? size : sizeof before);
    random_seed(seed);
    int64_t tries = random_int(0, 7) ? MUTATION_TRIES : 1;
    do {
        recipe = before;
        for (int64_t changes = 1 << random_int(0, 4); changes > 0; changes--)
            *random_place(&recipe) = (uint8_t)random_bits();
        call_recipe_draw(&recipe, &call);
    } while (--tries && (is_slow_to_validate(&call) || drawn_call_infer(&call, &error) ||
                         !is_within(&call, fuzz_has_flag("--gpu") ? on_gpu : on_cpu)));
    memcpy(data, &recipe, sizeof recipe);
    return sizeof recipe;
}
