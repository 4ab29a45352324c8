/* Reads a node's attributes, once. They may come from any SavedModel, so nothing is assumed. */
#include <stdlib.h>
#include <string.h>

#include "client/tensorflow/kernel.h"

static bool out_of_memory(TF_Status *status) {
    return fail(status, GPUD_NO_MEMORY, "GpudRun: no memory for a node's attributes");
}

static bool read_operator(struct node *node, TF_OpKernelConstruction *from, TF_Status *status) {
    int32_t count, bytes;
    tf.OpKernelConstruction_GetAttrSize(from, "operator", &count, &bytes, status);
    if (!is_ok(status))
        return false;
    node->op = calloc((size_t)bytes + 1, 1);
    if (!node->op)
        return out_of_memory(status);
    tf.OpKernelConstruction_GetAttrString(from, "operator", node->op, (size_t)bytes, status);
    return is_ok(status);
}

/* Appends to the node's attributes one for each string of a list, with that string as its name. */
static bool read_list(struct node *node, TF_OpKernelConstruction *from, const char *list,
                      size_t *added, TF_Status *status) {
    size_t first = node->text_count + node->number_count;
    int32_t count, bytes;
    tf.OpKernelConstruction_GetAttrSize(from, list, &count, &bytes, status);
    if (!is_ok(status) || count <= 0)
        return is_ok(status);
    if (first + (size_t)count > GPUD_MAX_ATTRS)
        return fail(status, GPUD_INVALID, "%.100s: got more than %d attributes", node->op,
                    GPUD_MAX_ATTRS);
    char *strings[GPUD_MAX_ATTRS], *storage = malloc((size_t)bytes + 1);
    size_t lengths[GPUD_MAX_ATTRS];
    if (!storage)
        return out_of_memory(status);
    tf.OpKernelConstruction_GetAttrStringList(from, list, strings, lengths, count, storage,
                                              (size_t)bytes, status);
    for (size_t i = 0; is_ok(status) && i < (size_t)count; i++, ++*added) {
        node->attrs[first + i].name = strndup(strings[i], lengths[i]);
        if (!node->attrs[first + i].name)
            out_of_memory(status);
    }
    free(storage);
    return is_ok(status);
}

static bool split_texts(struct node *node, TF_Status *status) {
    for (gpud_attr *attr = node->attrs; attr < node->attrs + node->text_count; attr++) {
        char *equals = strchr((char *)attr->name, '=');
        if (!equals)
            return fail(status, GPUD_INVALID, "%.100s: texts has '%.100s'; it must be NAME=VALUE",
                        node->op, attr->name);
        *equals = '\0';
        attr->type = GPUD_ATTR_CHOICE;
        attr->value.choice = equals + 1;
    }
    return true;
}

static bool check_numbers(const struct node *node, TF_OpKernelConstruction *from,
                          TF_Status *status) {
    int32_t count, bytes;
    tf.OpKernelConstruction_GetAttrSize(from, "Tnumbers", &count, &bytes, status);
    count = count < 0 ? 0 : count;
    if (is_ok(status) && (size_t)count != node->number_count)
        fail(status, GPUD_INVALID, "%.100s: got %d numbers and %zu number_names; give as many",
             node->op, count, node->number_count);
    return is_ok(status);
}

void *node_new(TF_OpKernelConstruction *construction) {
    TF_Status *status = tf.NewStatus();
    struct node *node = calloc(1, sizeof *node);
    bool is_read =
        node ? read_operator(node, construction, status) &&
                   read_list(node, construction, "texts", &node->text_count, status) &&
                   read_list(node, construction, "number_names", &node->number_count, status) &&
                   split_texts(node, status) && check_numbers(node, construction, status)
             : out_of_memory(status);
    if (!is_read)
        tf.OpKernelConstruction_Failure(construction, status);
    tf.DeleteStatus(status);
    return node; /* TensorFlow frees it after a failure too. */
}

void node_free(void *kernel) {
    struct node *node = kernel;
    if (!node)
        return;
    for (size_t i = 0; i < GPUD_MAX_ATTRS; i++)
        free((char *)node->attrs[i].name);
    free(node->op);
    free(node);
}
