/* Smooths float32 along up to three axes in one sweep, which reads the input and writes the output
 * once. The tensor is seen as [batch, Z, Y, X, channels], where any of Z, Y and X may be
 * unfiltered.
 *
 * A task takes a band of rows through a range of planes. In each plane it sums the input's rows
 * along Y, and those sums along X, into a ring of planes that stays in the cache. Whenever the ring
 * has GROUP new planes, it sums them along Z into the output. A result has the same bits however
 * the tensor is cut into tasks. */
#include "kernels/ops/filter/cpu.h"
#include "kernels/ops/filter/smooth.h"

enum {
    MAX_RADIUS = 128,
    MAX_CHANNELS = 63, /* With more, the last filtered axis is better taken as Y. */
    CHUNK_FLOATS = 1024,

    RING_BYTES = 384 << 10,
    MAX_RING_BYTES = 16 << 20,
    BAND_ROWS = 64
};

struct axis {
    int64_t length;
    int64_t part, parts; /* The length of a task's range, and how many ranges there are. */
    bool is_filtered;
    int64_t radius;
    float weights[MAX_RADIUS + 1];
};

struct job {
    const gpud_call *call;
    const float *input;
    float *output;
    struct axis z, y, x;
    int64_t batch, channels;
    enum edge_mode mode;
    float cval;
    /* These count floats. A line of sums along Y has `margin` of them before its first result. */
    int64_t margin, line_stride, plane_stride, thread_stride;
    float *scratch;
    int64_t threads; /* That have scratch: only one if there is one task. */
};

/* A task's ranges, and its thread's scratch. */
struct task {
    int64_t volume, z, z_end, y, y_end, x, x_end;
    float *constant; /* A line of cval. */
    float *discard;  /* Takes the results of a group that lie past the range. */
    float *lines, *ring;
    struct {
        int64_t at, source; /* In floats from a line's first result. */
    } outer[2 * MAX_RADIUS];
    int64_t outer_count;
};

/* Lists the pixels of the task's lines that lie beyond the ends of X. */
static void find_outer_pixels(const struct job *job, struct task *task) {
    task->outer_count = 0;
    for (int64_t k = 0; k < 2 * job->x.radius; k++) {
        int64_t x = k < job->x.radius ? task->x - 1 - k : task->x_end + k - job->x.radius;
        if (x >= 0 && x < job->x.length)
            continue;
        int64_t source = edge_index(job->mode, x, job->x.length);
        task->outer[task->outer_count].at = (x - task->x) * job->channels;
        task->outer[task->outer_count++].source = (source - task->x) * job->channels;
    }
}

/* Fills in those pixels, in GROUP lines. */
static void extend_lines(const struct job *job, const struct task *task, float *lines) {
    int64_t channels = job->channels, stride = job->line_stride, count = task->outer_count;
    bool is_constant = edge_is_constant(job->mode);
    for (int64_t i = 0; i < count; i++) {
        float *to = lines + task->outer[i].at;
        const float *from = is_constant ? task->constant : lines + task->outer[i].source;
        int64_t from_stride = is_constant ? 0 : stride;
        for (int64_t channel = 0; channel < channels; channel++) {
            for (int64_t g = 0; g < GROUP; g++)
                to[g * stride + channel] = from[g * from_stride + channel];
        }
    }
}

/* The index of the task's first pixel in a row of a plane. Those need not exist. */
static int64_t index_of(const struct job *job, const struct task *task, int64_t z, int64_t y) {
    int64_t row = (task->volume * job->z.length + z) * job->y.length + y;
    return (row * job->x.length + task->x) * job->channels;
}

/* Sums along Y, for GROUP rows from `y` on, with the margins that X has within the tensor. */
static void sum_group(const struct job *job, const struct task *task, int64_t z, int64_t y,
                      float *const *results) {
    int64_t before = filter_min(job->x.radius, task->x) * job->channels;
    int64_t end = filter_min(task->x_end + job->x.radius, job->x.length);
    int64_t count = before + (end - task->x) * job->channels;
    int64_t radius = job->y.radius, length = job->y.length, stride = job->x.length * job->channels;
    const float *plane = job->input + index_of(job, task, z, 0) - before;
    const float *rows[2 * MAX_RADIUS + GROUP];
    for (int64_t k = 0; k < 2 * radius + GROUP; k++) {
        int64_t row = edge_index(job->mode, y - radius + k, length);
        rows[k] = row == EDGE_OUTSIDE ? task->constant : plane + row * stride;
    }
    float *to[GROUP];
    for (int g = 0; g < GROUP; g++)
        to[g] = results[g] - before;
    if (job->y.is_filtered)
        sum_rows(to, rows, job->y.weights, radius, count);
    for (int g = 0; !job->y.is_filtered && g < GROUP; g++)
        memcpy(to[g], rows[g], (size_t)count * sizeof(float));
}

static uintptr_t address_of(const float *tensor, int64_t index) {
    return (uintptr_t)tensor + (uintptr_t)index * sizeof(float);
}

/* Filters the task's band of plane `z` along Y and X, into rows that lie `stride` apart. */
static void smooth_plane(const struct job *job, const struct task *task, int64_t z, float *band,
                         int64_t stride) {
    struct lines lines = {.stride = job->line_stride,
                          .count = (task->x_end - task->x) * job->channels,
                          .step = job->channels,
                          .row_bytes = (uintptr_t)(job->x.length * job->channels) * sizeof(float)};
    /* The sums along X lag by a group. A vector cannot be loaded quickly from several recent
     * stores, such as those of extend_lines(). */
    int64_t lag = job->x.is_filtered ? GROUP : 0;
    for (int64_t y = task->y; y < task->y_end + lag; y += GROUP) {
        float *sums[GROUP];
        for (int64_t g = 0; g < GROUP; g++) {
            int64_t row = y - lag + g;
            bool is_wanted = row >= task->y && row < task->y_end;
            lines.to[g] = is_wanted ? band + (row - task->y) * stride : task->discard;
            sums[g] = task->lines + ((y & GROUP) + g) * job->line_stride + job->margin;
        }
        if (y < task->y_end) {
            sum_group(job, task, z, y, lag ? sums : lines.to);
            extend_lines(job, task, sums[0]);
        }
        if (!lag || y == task->y)
            continue;
        bool has_planes = job->z.is_filtered;
        lines.from = task->lines + (~y & GROUP) * job->line_stride + job->margin;
        lines.next_input =
            address_of(job->input, has_planes ? index_of(job, task, z + 1, y - lag)
                                              : index_of(job, task, z, y + GROUP + job->y.radius));
        lines.next_output =
            address_of(job->output, has_planes ? index_of(job, task, z - job->z.radius, y - lag)
                                               : index_of(job, task, z, y));
        sum_along(&lines, job->x.weights, job->x.radius);
    }
}

static float *output_band(const struct job *job, const struct task *task, int64_t z) {
    return job->output + index_of(job, task, z, task->y);
}

/* The ring's copy of plane `z`, which may lie beyond the ends of Z. */
static float *ring_plane(const struct job *job, const struct task *task, int64_t z) {
    int64_t slot = (z - task->z + job->z.radius) % (2 * job->z.radius + GROUP);
    return task->ring + slot * job->plane_stride;
}

/* Puts plane `z` into the ring. `z` rises by one from call to call. */
static void add_plane(const struct job *job, const struct task *task, int64_t z) {
    int64_t width = (task->x_end - task->x) * job->channels,
            count = (task->y_end - task->y) * width;
    int64_t source = edge_index(job->mode, z, job->z.length);
    int64_t oldest = filter_max(task->z - job->z.radius, z - 2 * job->z.radius - GROUP + 1);
    float *to = ring_plane(job, task, z);
    if (source == EDGE_OUTSIDE) {
        fill_elements((char *)to, &job->cval, sizeof(float), count);
        return;
    }
    /* Near an end, a plane is often a reflection of one that the ring has already. */
    for (int64_t earlier = oldest; (oldest < 0 || z >= job->z.length) && earlier < z; earlier++) {
        if (edge_index(job->mode, earlier, job->z.length) == source) {
            memcpy(to, ring_plane(job, task, earlier), (size_t)count * sizeof(float));
            return;
        }
    }
    smooth_plane(job, task, source, to, width);
}

/* Sums along Z for GROUP planes from `z` on. */
static void sum_planes(const struct job *job, const struct task *task, int64_t z) {
    int64_t width = (task->x_end - task->x) * job->channels, rows = task->y_end - task->y;
    int64_t row_stride = job->x.length * job->channels, count = 2 * job->z.radius + GROUP;
    if (width == row_stride) {
        width *= rows;
        rows = 1;
    }
    const float *from[2 * MAX_RADIUS + GROUP];
    for (int64_t row = 0; row < rows; row++) {
        float *to[GROUP];
        for (int64_t k = 0; k < count; k++)
            from[k] = row ? from[k] + width : ring_plane(job, task, z - job->z.radius + k);
        for (int64_t g = 0; g < GROUP; g++)
            to[g] = z + g < task->z_end ? output_band(job, task, z + g) + row * row_stride
                                        : task->discard;
        sum_rows(to, from, job->z.weights, job->z.radius, width);
    }
}

static void run_task(const struct job *job, const struct task *task, struct stop_poll *poll) {
    int64_t radius = job->z.radius;
    int64_t work = job->plane_stride / LANES * (1 + radius + job->y.radius + job->x.radius);
    if (!job->z.is_filtered) {
        smooth_plane(job, task, 0, output_band(job, task, 0), job->x.length * job->channels);
        should_stop_after(poll, work);
        return;
    }
    int64_t next = task->z - radius;
    for (int64_t z = task->z; z < task->z_end; z += GROUP) {
        for (; next < z + GROUP + radius; next++) {
            if (should_stop_after(poll, work))
                return;
            add_plane(job, task, next);
        }
        sum_planes(job, task, z);
    }
}

/* Takes an axis's range from the low digits of a task's number, and returns the others. */
static int64_t take_range(const struct axis *axis, int64_t number, int64_t *begin, int64_t *end) {
    *begin = number % axis->parts * axis->part;
    *end = number % axis->parts == axis->parts - 1 ? axis->length : *begin + axis->part;
    return number / axis->parts;
}

static void run_tasks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct job *job = context;
    struct stop_poll poll = {job->call};
    struct task task = {.constant = job->scratch + thread % job->threads * job->thread_stride};
    task.lines = task.constant + job->line_stride;
    task.discard = task.lines + job->line_stride * 2 * GROUP;
    task.ring = task.discard + job->plane_stride;
    if (edge_is_constant(job->mode))
        fill_elements((char *)task.constant, &job->cval, sizeof(float), job->line_stride);
    for (int64_t number = begin; number < end && !should_stop_after(&poll, 1); number++) {
        int64_t rest = take_range(&job->x, number, &task.x, &task.x_end);
        rest = take_range(&job->y, rest, &task.y, &task.y_end);
        task.volume = take_range(&job->z, rest, &task.z, &task.z_end);
        find_outer_pixels(job, &task);
        run_task(job, &task, &poll);
    }
}

/* Makes `axis` that of a pass, if its weights suit. The axes are filtered in another order than the
 * caller's, which gives the same result unless a pass would change the constant beyond the edges.
 */
static bool take_pass(struct axis *axis, const struct filter_pass *pass) {
    int64_t radius = pass->size / 2;
    if (!pass->weights || radius > MAX_RADIUS || pass->before != radius ||
        filter_symmetry(pass->weights, pass->size) != 1)
        return false;
    double sum = 0;
    for (int64_t k = 0; k <= radius; k++) {
        axis->weights[k] = (float)pass->weights[k];
        sum += pass->weights[k] * (k < radius ? 2 : 1);
    }
    axis->length = pass->length;
    axis->radius = radius;
    axis->is_filtered = true;
    return !edge_is_constant(pass->mode) || pass->cval == 0 ||
           (fabs(sum - 1) < 1e-9 && fabs(pass->cval) < 1e38);
}

/* Assigns the filtered axes to X, Y and Z, from the last. Returns false if they do not fit. */
static bool assign_axes(const gpud_call *call, struct job *job) {
    struct filter_pass passes[3] = {{0}};
    uint32_t count = filter_pass_count(call), next = 0;
    if (count > 3)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t later_axes = 0;
        for (uint32_t other = 0; other < count; other++)
            later_axes += filter_axis(call, other) > filter_axis(call, i);
        passes[later_axes] = filter_pass_of(call, i);
    }
    int64_t total = gpud_tensor_elements(&call->outputs[0]), inner = passes[0].inner;
    job->channels = job->z.length = 1;
    job->x.length = inner;
    if (inner <= MAX_CHANNELS || count == 3) {
        job->channels = inner;
        if (!take_pass(&job->x, &passes[next++]))
            return false;
    }
    int64_t row = job->x.length * job->channels;
    job->y.length = (next < count ? passes[next].inner : total) / row;
    if (next < count && job->y.length == 1 && !take_pass(&job->y, &passes[next++]))
        return false;
    if (next < count && passes[next].inner == row * job->y.length &&
        !take_pass(&job->z, &passes[next++]))
        return false;
    job->batch = total / (row * job->y.length * job->z.length);
    return next == count && row >= LANES;
}

/* An odd number of cache lines, so that neighbouring buffers fall into different sets. */
static int64_t odd_lines(int64_t floats) {
    return (filter_divide(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

static void cut(struct axis *axis, int64_t parts) {
    axis->part = filter_divide(filter_divide(axis->length, parts), GROUP) * GROUP;
    axis->parts = filter_divide(axis->length, axis->part);
}

/* Chooses the tasks' ranges and lays out their scratch. Returns false if that would be too much. */
static bool plan_tasks(struct job *job, int64_t threads) {
    /* The last range of X takes the remainder too, so that none is narrower than a vector. */
    struct axis *x = &job->x;
    x->part = filter_max(filter_divide(CHUNK_FLOATS, job->channels), 8 * x->radius);
    x->parts = filter_max(x->length / x->part, 1);
    if (x->parts > 1 && x->is_filtered && (job->mode == EDGE_WRAP || job->mode == EDGE_GRID_WRAP))
        x->parts = 1; /* Its ends need each other. */
    int64_t width = (x->length - (x->parts - 1) * x->part) * job->channels;
    int64_t planes = job->z.is_filtered ? 2 * job->z.radius + GROUP : 0;
    if (width > MAX_RING_BYTES / 4 / (GROUP * (planes + 4)))
        return false;

    int64_t rows = planes ? RING_BYTES / 4 / (planes * width) : BAND_ROWS * CHUNK_FLOATS / width;
    cut(&job->y, filter_divide(job->y.length, filter_max(rows / GROUP, 1) * GROUP));
    /* Cutting Z repeats work on the planes between ranges, so only idle threads justify it. */
    int64_t tasks = job->batch * job->y.parts * x->parts;
    int64_t wanted = threads > 1 ? filter_divide(2 * threads, tasks) : 1;
    cut(&job->z, filter_min(wanted, filter_divide(job->z.length, 4 * planes + 1)));

    job->margin = filter_divide(x->radius * job->channels, CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS;
    job->line_stride = odd_lines(width + 2 * job->margin);
    job->plane_stride = odd_lines(job->y.part * width);
    job->thread_stride = (1 + 2 * GROUP) * job->line_stride + (1 + planes) * job->plane_stride;
    return true;
}

bool ISA_NAME(filter_smooth)(gpud_call *call, gpud_status *status) {
    struct job job = {.call = call,
                      .input = call->inputs[FILTER_X].data,
                      .output = call->outputs[0].data,
                      .mode = (enum edge_mode)call->args[FILTER_MODE].integer,
                      .cval = (float)call->args[FILTER_CVAL].real};
    if (!filter_allows_float32(call) || !assign_axes(call, &job) ||
        !plan_tasks(&job, call->threads))
        return false;
    int64_t tasks = job.batch * job.z.parts * job.y.parts * job.x.parts;
    job.threads = tasks > 1 ? call->threads : 1;
    job.scratch =
        call->host->scratch(call, (size_t)(job.threads * job.thread_stride) * sizeof(float));
    *status = job.scratch ? GPUD_OK : GPUD_NO_MEMORY;
    int64_t grain = filter_divide(1 << 16, gpud_tensor_elements(&call->outputs[0]) / tasks);
    if (job.scratch)
        call->host->parallel(call, tasks, grain, run_tasks, &job);
    return true;
}
