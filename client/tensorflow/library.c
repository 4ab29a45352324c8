/* libgpud-tensorflow: an op library for TensorFlow. Loading it registers the op GpudRun. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

#include "client/tensorflow/kernel.h"

#define FRAMEWORK "libtensorflow_framework.so.2"

struct tensorflow tf;

static char problem[256];

/* Why the op is not registered, or "". TensorFlow takes a library that gave up for one that has no
 * ops, so whoever loads this one should ask. */
GPUD_API const char *gpud_tensorflow_problem(void);

const char *gpud_tensorflow_problem(void) {
    return problem;
}

/* A second definition of an op would abort the process. The loader finds the first copy by name. */
static bool is_second_copy(void) {
    void *first = dlopen("libgpud-tensorflow.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!first)
        return false;
    const char *(*its_problem)(void);
    *(void **)&its_problem = dlsym(first, "gpud_tensorflow_problem");
    bool is_another = its_problem && its_problem() != problem;
    if (is_another)
        snprintf(problem, sizeof problem, "%s", its_problem());
    dlclose(first);
    return is_another;
}

static void *find(void *framework, const char *name) {
    void *function = dlsym(framework, name);
    if (!function)
        snprintf(problem, sizeof problem, "this TensorFlow's " FRAMEWORK " lacks %s", name);
    return function;
}

static bool find_functions(void) {
    void *framework = dlopen(FRAMEWORK, RTLD_LAZY | RTLD_NOLOAD);
    if (!framework) {
        snprintf(problem, sizeof problem, "this process has not loaded TensorFlow's " FRAMEWORK);
        return false;
    }
#define FIND(result, name, ...) *(void **)&tf.name = find(framework, "TF_" #name);
    TENSORFLOW_FUNCTIONS(FIND)
    return !*problem;
}

/* SavedModels hold this definition. It may gain attributes that have defaults, and nothing else.
 *
 * An operator's numeric attributes are tensors, so that a graph can compute them, and because
 * TensorFlow's own float attributes have only 32 bits. A shape function cannot read `operator`, so
 * whoever makes a node sets its shapes. */
static void register_op(TF_Status *status) {
    TF_OpDefinitionBuilder *op = tf.NewOpDefinitionBuilder("GpudRun");
    tf.OpDefinitionBuilderAddInput(op, "inputs: Tinputs");
    tf.OpDefinitionBuilderAddInput(op, "numbers: Tnumbers");
    tf.OpDefinitionBuilderAddOutput(op, "outputs: Toutputs");
    tf.OpDefinitionBuilderAddAttr(op, "operator: string");
    tf.OpDefinitionBuilderAddAttr(op, "texts: list(string) = []"); /* Each is NAME=VALUE. */
    tf.OpDefinitionBuilderAddAttr(op, "number_names: list(string) = []");
    tf.OpDefinitionBuilderAddAttr(op, "Tinputs: list(type) >= 0");
    tf.OpDefinitionBuilderAddAttr(op, "Tnumbers: list(type) >= 0");
    tf.OpDefinitionBuilderAddAttr(op, "Toutputs: list(type) >= 1");
    tf.OpDefinitionBuilderSetShapeInferenceFunction(op, tf.ShapeInferenceContextSetUnknownShape);
    tf.RegisterOpDefinition(op, status);
}

__attribute__((constructor)) static void load(void) {
    if (is_second_copy() || !find_functions())
        return;
    TF_Status *status = tf.NewStatus();
    register_op(status);
    if (tf.GetCode(status) == TENSORFLOW_OK)
        tf.RegisterKernelBuilder(
            "GpudRun", tf.NewKernelBuilder("GpudRun", "CPU", node_new, node_compute, node_free),
            status);
    if (tf.GetCode(status) != TENSORFLOW_OK)
        snprintf(problem, sizeof problem, "TensorFlow refused to register the op GpudRun");
    tf.DeleteStatus(status);
}
