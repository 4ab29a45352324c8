/* The run command. Whatever can be refused is refused before the operator runs. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/cli/commands.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/output.h"
#include "client/cli/formats/picture.h"
#include "kernels/examples/attrs.h"

struct job {
    gpud_client *client;
    const struct arguments *arguments;
    const gpud_schema *schema;
    gpud_request *request;
    struct attrs attrs;
    size_t input_count, output_count;
    struct input inputs[LONGEST_LIST];
    bool has_deep_png;
    struct output outputs[LONGEST_LIST];
    gpud_value output_values[LONGEST_LIST];
};

static const char *extension_of(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : "";
}

static bool is_picture(const struct output *output) {
    return strcasecmp(extension_of(output->path), ".png") == 0;
}

static enum outcome check_extension(const struct output *output) {
    const char *extension = extension_of(output->path);
    if (is_picture(output) || strcasecmp(extension, ".npy") == 0 || !*extension ||
        output->is_stream)
        return DONE;
    return complain(INVALID, "%s: cannot write %s files; name the output .npy or .png",
                    output->path, extension);
}

static enum outcome check_arguments(struct job *job) {
    const struct arguments *arguments = job->arguments;
    gpud_options options = {sizeof options, .timeout = arguments->timeout,
                            .place = arguments->place};
    enum outcome outcome = outcome_of(gpud_request_new(job->client, &options, &job->request));
    if (!outcome)
        outcome = outcome_of(
            gpud_request_describe(job->request, arguments->words.items[0], &job->schema));
    if (outcome)
        return outcome;
    if (job->output_count + job->schema->optional_outputs < job->schema->output_count)
        return complain(INVALID,
                        "%s: there is no file for \"%s\"; give one -o FILE for each output",
                        job->schema->name, job->schema->outputs[job->output_count]);
    for (size_t i = 0; i < arguments->attrs.count; i++) {
        char *text = arguments->attrs.items[i];
        if (!attrs_add(&job->attrs, job->schema, text))
            return complain(INVALID, "the attribute \"%.100s\" has no value; write -a NAME=VALUE",
                            text);
    }
    outcome = outputs_plan(arguments->outputs.items, job->output_count, job->outputs);
    for (size_t i = 0; i < job->output_count && !outcome; i++)
        outcome = check_extension(&job->outputs[i]);
    return outcome;
}

static bool takes_dtype(const gpud_input_schema *input, gpud_dtype wanted) {
    for (const gpud_dtype *dtype = input->dtypes; *dtype; dtype++) {
        if (*dtype == wanted)
            return true;
    }
    return false;
}

static bool is_newer_than_first_release(const char *op) {
    enum { FIRST_RELEASE_OPERATORS = 20 };
    static const char *const names[] = {
#define OP(name) #name,
#include "kernels/operators.def"
#undef OP
    };
    for (size_t i = FIRST_RELEASE_OPERATORS; i < COUNT_OF(names); i++) {
        if (strcmp(op, names[i]) == 0)
            return true;
    }
    return false;
}

/* Release 0.1.0 read 16-bit samples as int32, and what worked then must give the same result. */
static bool needs_wide_samples(const gpud_schema *schema, size_t index) {
    if (index >= schema->input_count || !takes_dtype(&schema->inputs[index], GPUD_I32))
        return false;
    return !takes_dtype(&schema->inputs[index], GPUD_U16) ||
           !is_newer_than_first_release(schema->name);
}

static enum outcome widen_samples(const char *path, gpud_tensor *tensor) {
    int64_t count = gpud_tensor_elements(tensor);
    int32_t *wide = calloc((size_t)count, sizeof *wide);
    if (!wide)
        return complain(FAILED, "%s: out of memory for its pixels", path);
    for (int64_t i = 0; i < count; i++)
        wide[i] = ((const uint16_t *)tensor->data)[i];
    free(tensor->data);
    tensor->data = wide;
    tensor->dtype = GPUD_I32;
    return DONE;
}

static enum outcome add_input(struct job *job, size_t index, gpud_value *value) {
    const char *path = job->arguments->words.items[1 + index];
    struct input *input = &job->inputs[index];
    enum outcome outcome = input_load(path, input);
    if (!outcome && input->is_deep_png && needs_wide_samples(job->schema, index))
        outcome = widen_samples(path, &input->tensor);
    if (outcome)
        return outcome;
    job->has_deep_png |= input->is_deep_png;
    gpud_status status = gpud_request_input(job->request, &input->tensor, value);
    if (status == GPUD_INVALID)
        return complain(INVALID, "%s: %s", path, gpud_error());
    return outcome_of(status);
}

static enum outcome add_step(struct job *job, const gpud_value *inputs) {
    enum outcome outcome = outcome_of(gpud_request_step(
        job->request, job->schema->name, inputs, job->input_count, job->attrs.items,
        job->attrs.count, job->output_values, job->output_count));
    if (outcome == INVALID && job->has_deep_png)
        say("note: a PNG with 16 bits a sample is read as uint16, or for some operators as int32");
    return outcome;
}

/* A schema does not name axes, so this goes by the convention in docs/reference/packs.md. */
static bool takes_pictures(const gpud_schema *schema, size_t index) {
    if (index >= schema->input_count)
        return false;
    const gpud_input_schema *input = &schema->inputs[index];
    return input->max_rank >= 4 &&
           (strcmp(input->name, "image") == 0 || strcmp(input->name, "images") == 0);
}

static void warn_of_input_channels(const struct job *job, size_t index) {
    const gpud_tensor *tensor = &job->inputs[index].tensor;
    if (job->inputs[index].is_picture && tensor->rank == 3 && !takes_pictures(job->schema, index))
        say("warning: %s has %" PRId64 " channels, but %s takes its shape [%" PRId64 ", %" PRId64
            ", %" PRId64 "] as three axes like any others; a grey picture has no channels",
            job->arguments->words.items[1 + index], tensor->shape[2], job->schema->name,
            tensor->shape[0], tensor->shape[1], tensor->shape[2]);
}

static void warn_of_output_channels(const struct job *job, size_t index,
                                    const gpud_tensor *layout) {
    int64_t channels = layout->rank > 2 ? layout->shape[layout->rank - 1] : 1;
    if (channels > 1 && !takes_pictures(job->schema, 0))
        say("warning: %s gets the last axis of \"%s\" as its %" PRId64
            " channels, which %s may not mean it to be; .npy keeps the axes",
            job->outputs[index].path, job->schema->outputs[index], channels, job->schema->name);
}

static enum outcome add_output(struct job *job, size_t index) {
    if (job->output_values[index] == GPUD_NO_VALUE)
        return complain(INVALID, "%s: got %zu outputs; it gives %zu", job->schema->name,
                        job->output_count, index);
    gpud_tensor layout;
    enum outcome outcome =
        outcome_of(gpud_request_shape(job->request, job->output_values[index], &layout));
    if (!outcome && is_picture(&job->outputs[index]))
        outcome = picture_check(job->outputs[index].path, &layout);
    if (!outcome && is_picture(&job->outputs[index]))
        warn_of_output_channels(job, index, &layout);
    if (!outcome)
        outcome = outcome_of(gpud_request_output(job->request, job->output_values[index], NULL));
    return outcome;
}

static enum outcome build_request(struct job *job) {
    gpud_value inputs[LONGEST_LIST];
    enum outcome outcome = DONE;
    for (size_t i = 0; i < job->input_count && !outcome; i++)
        outcome = add_input(job, i, &inputs[i]);
    if (!outcome)
        outcome = add_step(job, inputs);
    for (size_t i = 0; i < job->input_count && !outcome; i++)
        warn_of_input_channels(job, i);
    for (size_t i = 0; i < job->output_count && !outcome; i++)
        outcome = add_output(job, i);
    return outcome;
}

static enum outcome run_request(const struct job *job) {
    gpud_result result = {sizeof result};
    gpud_status status = gpud_request_run(job->request);
    if (status == GPUD_OK)
        status = gpud_wait(job->request, 0, &result);
    if (status != GPUD_OK)
        return outcome_of(status);
    bool warns = result.flags & GPUD_RESULT_BROKEN_PROMISE;
    if (warns || !(job->arguments->flags & FLAG_QUIET))
        say("%s%s ran on %s%s%s", warns ? "warning: " : "", job->schema->name, result.device_name,
            result.why[0] ? ": " : "", result.why);
    return DONE;
}

static enum outcome write_tensor(const struct job *job, struct output *output,
                                 const gpud_tensor *tensor) {
    FILE *file;
    enum outcome outcome = output_open(output, &file);
    if (outcome)
        return outcome;
    if (!is_picture(output))
        return output_close(output, file, npy_write(file, tensor));

    struct tones tones = picture_tones(tensor, job->has_deep_png);
    outcome = output_close(output, file, picture_write(file, tensor, &tones));
    if (!outcome && tones.kind == TONES_RESCALED && !(job->arguments->flags & FLAG_QUIET))
        say("%s: rescaled %s for viewing, with %g as black and %g as white; .npy keeps the values",
            output->path, gpud_dtype_name(tensor->dtype), tones.black, tones.white);
    return outcome;
}

static enum outcome write_output(struct job *job, size_t index) {
    gpud_tensor tensor;
    enum outcome outcome =
        outcome_of(gpud_request_take(job->request, job->output_values[index], &tensor));
    if (outcome)
        return outcome;
    outcome = write_tensor(job, &job->outputs[index], &tensor);
    gpud_free(tensor.data);
    return outcome;
}

enum outcome command_run(gpud_client *client, const struct arguments *arguments) {
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return complain(FAILED, "out of memory");
    job->client = client;
    job->arguments = arguments;
    job->input_count = arguments->words.count - 1;
    job->output_count = arguments->outputs.count;

    enum outcome outcome = check_arguments(job);
    if (!outcome)
        outcome = build_request(job);
    if (!outcome)
        outcome = run_request(job);
    for (size_t i = 0; i < job->output_count && !outcome; i++)
        outcome = write_output(job, i);
    outcome = outputs_finish(outcome);

    gpud_request_free(job->request);
    for (size_t i = 0; i < job->input_count; i++)
        free(job->inputs[i].tensor.data);
    free(job);
    return outcome;
}
