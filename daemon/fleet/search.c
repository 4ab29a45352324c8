#include "daemon/fleet/search.h"

#include <string.h>

#include "daemon/common/build.h"
#include "daemon/fleet/gpus.h"

/* What the current search has found out about one GPU. */
struct attempt {
    bool is_open; /* Its worker is starting on the library that is being tried. */
    int weight;   /* Of the most informative diagnosis so far; -1 if there is none. */
    struct diagnosis diagnosis;
    const struct library *library;
};

static enum { STOPPED, SURVEYING, TRYING, SETTLED } stage;
static const struct selection *selection;
static const struct device_events *events;
static struct device survey_worker;
static struct attempt attempts[MAX_GPUS];
static size_t library_index;
static bool library_lists_gpus;
static uint32_t failed_searches;
static struct findings current, published;

static const struct library *library(void) {
    return &current.survey.libraries[library_index];
}

static void mark_unavailable(size_t i) {
    text_copy(gpus[i].driver, sizeof gpus[i].driver,
              attempts[i].library ? attempts[i].library->path : "");
    device_set_state(&gpus[i], DEVICE_UNAVAILABLE, &attempts[i].diagnosis);
}

static void note(size_t i, int weight, const struct diagnosis *diagnosis,
                 const struct library *source) {
    if (weight > attempts[i].weight)
        attempts[i] = (struct attempt){attempts[i].is_open, weight, *diagnosis, source};
}

static void note_for_all(int weight, const struct diagnosis *diagnosis,
                         const struct library *source) {
    for (size_t i = 0; i < gpu_count; i++)
        note(i, weight, diagnosis, source);
}

static void search_after(uint64_t pause_ms) {
    stage = SURVEYING;
    for (size_t i = 0; i < gpu_count; i++) {
        device_halt(&gpus[i]);
        attempts[i].is_open = false;
        attempts[i].weight = -1;
    }
    device_halt(&survey_worker);
    device_launch(&survey_worker, pause_ms);
}

/* A driver may be late at boot. While it is tried again the GPUs stay unavailable, so that no
 * request waits for what will most likely fail again. */
static void give_up_for_now(void) {
    published = current;
    search_after(device_backoff_ms(++failed_searches));
    for (size_t i = 0; i < gpu_count && stage == SURVEYING; i++)
        mark_unavailable(i);
}

static void open_attempt(size_t i) {
    attempts[i].is_open = true;
    device_launch(&gpus[i], 0);
}

/* One worker goes first, and the others follow only if the library lists any GPU. */
static void try_from(size_t index) {
    while (index < current.survey.library_count && current.survey.libraries[index].defect)
        index++;
    if (index == current.survey.library_count) {
        give_up_for_now();
        return;
    }
    stage = TRYING;
    library_index = index;
    library_lists_gpus = false;
    size_t first = 0;
    for (size_t i = 0; i < gpu_count; i++) {
        gpus[i].uuid[0] = '\0';
        if (gpus[i].stuck_workers < gpus[first].stuck_workers)
            first = i;
    }
    open_attempt(first);
}

/* ---- The worker that surveys the machine ---- */

static void on_survey(struct device *device, const Gpud__WorkerStatus *update) {
    static struct survey survey;
    if (update->survey.len != sizeof survey)
        return;
    memcpy(&survey, update->survey.data, sizeof survey);
    device_halt(device);
    device->killed_starts = 0;
    findings_begin(&current, &survey);
    struct diagnosis diagnosis = diagnose_absence(&survey);
    note_for_all(0, &diagnosis, NULL);
    for (size_t i = 0; i < survey.library_count; i++) {
        const struct library *found = &current.survey.libraries[i];
        if (found->defect) {
            diagnosis = diagnose_defect(found);
            note_for_all(1, &diagnosis, found->defect == DEFECT_MISSING ? NULL : found);
        }
    }
    try_from(0);
}

static void on_survey_failure(struct device *device, const struct failure *failure) {
    (void)device;
    struct diagnosis diagnosis = diagnose_worker(failure);
    note_for_all(0, &diagnosis, NULL);
    give_up_for_now();
}

static void on_survey_worker_gone(struct device *device) {
    (void)device;
    events->change(&gpus[0]);
}

/* ---- The GPUs ---- */

static struct process *start_gpu_worker(struct device *gpu, const struct process_events *handlers,
                                        struct error *error) {
    return gpu_start_worker(gpu, library(), handlers, error);
}

static void start_other_gpus(size_t listed) {
    size_t known = gpu_count;
    gpus_grow(listed);
    for (size_t i = known; i < gpu_count; i++)
        attempts[i].weight = -1;
    for (size_t i = library_lists_gpus ? known : 0; i < gpu_count; i++) {
        if (!attempts[i].is_open)
            open_attempt(i);
    }
    library_lists_gpus = true;
    for (size_t i = known; i < gpu_count; i++)
        events->change(&gpus[i]);
}

static void on_gpu_update(struct device *gpu, const Gpud__WorkerStatus *update) {
    if (update->gpu_count)
        start_other_gpus(update->gpu_count);
    if (update->uuid[0] && stage != STOPPED)
        gpu_set_identity(gpu, update);
}

static void retry_alone(size_t i) {
    device_launch(&gpus[i], device_backoff_ms(gpus[i].failed_starts));
    mark_unavailable(i);
}

static void on_gpu_ready(struct device *gpu, envelope *message) {
    text_copy(gpu->driver, sizeof gpu->driver, library()->path);
    if (stage == TRYING) {
        stage = SETTLED;
        failed_searches = 0;
        findings_judge(&current, library_index, NULL, message->worker_status->cuda_version);
        published = current;
        for (size_t i = 0; i < gpu_count && stage == SETTLED; i++) {
            if (!attempts[i].is_open)
                retry_alone(i);
        }
    }
    attempts[gpu - gpus].is_open = false;
    envelope_free(message);
}

/* Whether any other GPU works, or is still starting, on this library. */
static bool another_gpu_may_work(const struct device *failed) {
    for (size_t i = 0; i < gpu_count; i++) {
        if (&gpus[i] != failed &&
            (attempts[i].is_open || (stage == SETTLED && device_is_in_service(&gpus[i]))))
            return true;
    }
    return false;
}

static void on_gpu_failure(struct device *gpu, const struct failure *failure) {
    size_t i = (size_t)(gpu - gpus);
    struct diagnosis diagnosis = diagnose_failure(&current.survey.host, library(), failure);
    int weight = failure_weight(library(), failure);
    attempts[i].is_open = false;
    if (stage == SETTLED)
        attempts[i].weight = -1;
    note(i, weight, &diagnosis, library());
    if (!library_lists_gpus)
        note_for_all(weight, &diagnosis, library());
    if (another_gpu_may_work(gpu)) {
        if (stage == SETTLED)
            retry_alone(i);
        return;
    }
    findings_judge(&current, library_index, &diagnosis, failure->cuda_version);
    if (stage == TRYING)
        try_from(library_index + 1);
    else if (gpu->state == DEVICE_STARTING && failure->kind != FAILURE_TIMEOUT)
        search_after(0); /* It worked before, so the machine has changed. */
    else
        give_up_for_now();
}

static struct process *start_survey_worker(struct device *device,
                                           const struct process_events *handlers,
                                           struct error *error) {
    return process_start(device->timer.loop, "survey", (char *[]){NULL}, handlers, device, error);
}

void search_init(uv_loop_t *loop, size_t first_slot, const struct selection *chosen,
                 const struct device_events *fleet_events) {
    static const struct device_supervisor supervisor = {start_survey_worker, on_survey, NULL,
                                                        on_survey_failure};
    static const struct device_supervisor gpu_supervisor = {start_gpu_worker, on_gpu_update,
                                                            on_gpu_ready, on_gpu_failure};
    static const struct device_events survey_worker_events = {.change = on_survey_worker_gone};
    selection = chosen;
    events = fleet_events;
    device_init(&survey_worker, loop, first_slot, &supervisor, &survey_worker_events);
    gpus_init(loop, first_slot, selection, &gpu_supervisor, events);
}

void search_start(void) {
    if (stage == TRYING || stage == SETTLED)
        return;
    survey_worker.state = DEVICE_STARTING;
    failed_searches = 0;
    if (gpu_coverage && (selection->is_all || selection->count)) {
        search_after(0);
        gpus_set_state(DEVICE_STARTING, NULL);
        return;
    }
    struct diagnosis diagnosis =
        gpu_coverage
            ? diagnosis_of("gpus_none", "unset GPUD_GPUS, or leave out --gpus, to use a GPU",
                           "GPUD_GPUS is none")
            : diagnosis_of("cpu_only_build",
                           "to use a GPU, put nvcc on PATH and build again with -DGPUD_CUDA=ON",
                           "this gpud was built CPU-only, without the CUDA toolkit");
    gpus_set_state(DEVICE_UNAVAILABLE, &diagnosis);
}

void search_drain(void) {
    stage = STOPPED;
    device_halt(&survey_worker);
    survey_worker.state = DEVICE_DRAINED;
    for (size_t i = 0; i < gpu_count; i++)
        device_halt(&gpus[i]);
    struct diagnosis diagnosis =
        diagnosis_of("drained", "run `gpudctl resume`",
                     "the GPUs were drained, and stay so until `gpudctl resume`");
    gpus_set_state(DEVICE_DRAINED, &diagnosis);
}

void search_close(void) {
    stage = STOPPED;
    device_close(&survey_worker);
    for (size_t i = 0; i < gpu_count; i++)
        device_close(&gpus[i]);
}

bool search_has_processes(void) {
    for (size_t i = 0; i < gpu_count; i++) {
        if (gpus[i].worker || gpus[i].stuck_workers)
            return true;
    }
    return survey_worker.worker || survey_worker.stuck_workers;
}

const struct findings *search_findings(void) {
    return &published;
}

const struct library *search_library(void) {
    return stage == SETTLED ? library() : NULL;
}
