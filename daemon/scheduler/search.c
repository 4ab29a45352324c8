#include "daemon/scheduler/search.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/cuda/gpu.h"

#define set_text(member, ...) text_format(member, sizeof(member), __VA_ARGS__)

/* How a GPU has fared in the current search. */
struct attempt {
    bool is_open; /* Its worker is starting on the library that is being tried. */
    int weight;   /* Of the diagnosis that says most. */
    struct diagnosis diagnosis;
    const struct library *library;
};

static enum { STOPPED, SURVEYING, TRYING, SETTLED } stage;
static const struct selection *selection;
static const struct device_events *events;
static struct device surveyor, *gpus;
static struct attempt attempts[MAX_GPUS];
static size_t gpu_count, library_index;
static bool library_lists_gpus;
static uint32_t failed_searches;
static struct findings current, published;

static void add_gpu(void);

static const struct library *library(void) {
    return &current.survey.libraries[library_index];
}

static bool is_alive(const struct device *gpu) {
    return gpu->state == DEVICE_READY || gpu->state == DEVICE_ASLEEP ||
           gpu->state == DEVICE_STARTING;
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
    device_halt(&surveyor);
    device_launch(&surveyor, pause_ms);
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

/* ---- The surveyor ---- */

static void on_survey(struct device *device, const Gpud__WorkerNews *news) {
    static struct survey survey;
    if (news->survey.len != sizeof survey)
        return;
    memcpy(&survey, news->survey.data, sizeof survey);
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

static void on_surveyor_gone(struct device *device) {
    (void)device;
    events->change(&gpus[0]);
}

/* ---- The GPUs ---- */

/* Once a worker has named its GPU, the next asks for it by UUID: indices shift when one is lost. */
static struct process *start_gpu_worker(struct device *gpu, const struct process_events *handlers,
                                        struct error *error) {
    char driver[32 + PATH_BYTES], choice[32 + CHOICE_BYTES];
    size_t i = (size_t)(gpu - gpus);
    snprintf(driver, sizeof driver, "GPUD_CUDA_DRIVER=%s", library()->path);
    if (gpu->uuid[0] || !selection->is_all)
        set_text(choice, "GPUD_GPUS=%s", gpu->uuid[0] ? gpu->uuid : selection->choices[i]);
    else
        set_text(choice, "GPUD_GPUS=%zu", i);
    char *variables[] = {driver, choice, library_path_variable(library()), NULL};
    if (!variables[2]) {
        fail_no_memory(error);
        return NULL;
    }
    struct process *worker = process_start(gpu->timer.loop, "gpu", variables, handlers, gpu, error);
    free(variables[2]);
    return worker;
}

static void start_other_gpus(size_t listed) {
    size_t known = gpu_count;
    while (selection->is_all && gpu_count < listed && gpu_count < MAX_GPUS)
        add_gpu();
    for (size_t i = library_lists_gpus ? known : 0; i < gpu_count; i++) {
        if (!attempts[i].is_open)
            open_attempt(i);
    }
    library_lists_gpus = true;
    for (size_t i = known; i < gpu_count; i++)
        events->change(&gpus[i]);
}

static void take_identity(struct device *gpu, const Gpud__WorkerNews *news) {
    for (size_t i = 0; i < gpu_count; i++) {
        if (&gpus[i] == gpu || strcmp(gpus[i].uuid, news->uuid) != 0)
            continue;
        struct failure failure = {.step = STEP_CHOOSE};
        set_text(failure.words, "%s is selected twice", gpus[i].name);
        device_fail(gpu, &failure);
        return;
    }
    gpu->index = (int)news->index;
    set_text(gpu->uuid, "%s", news->uuid);
    set_text(gpu->name, "%s", news->name);
}

static void on_gpu_news(struct device *gpu, const Gpud__WorkerNews *news) {
    if (news->gpu_count)
        start_other_gpus(news->gpu_count);
    if (news->uuid[0] && stage != STOPPED)
        take_identity(gpu, news);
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
        findings_judge(&current, library_index, NULL, message->worker_news->cuda_version);
        published = current;
        for (size_t i = 0; i < gpu_count && stage == SETTLED; i++) {
            if (!attempts[i].is_open)
                retry_alone(i);
        }
    }
    attempts[gpu - gpus].is_open = false;
    envelope_free(message);
}

static bool has_prospects(const struct device *failed) {
    for (size_t i = 0; i < gpu_count; i++) {
        if (&gpus[i] != failed && (attempts[i].is_open || (stage == SETTLED && is_alive(&gpus[i]))))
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
    if (has_prospects(gpu)) {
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

static void init_gpu(uv_loop_t *loop, size_t slot) {
    static const struct device_keeper keeper = {start_gpu_worker, on_gpu_news, on_gpu_ready,
                                                on_gpu_failure};
    struct device *gpu = &gpus[gpu_count];
    device_init(gpu, loop, slot, &keeper, events);
    attempts[gpu_count].weight = -1;
    if (selection->count)
        set_text(gpu->name, "gpu %s", selection->choices[gpu_count]);
    else if (gpu_count)
        set_text(gpu->name, "gpu %zu", gpu_count);
    gpu_count++;
}

static void add_gpu(void) {
    init_gpu(gpus[0].timer.loop, gpus[0].slot + gpu_count);
}

static struct process *start_surveyor(struct device *device, const struct process_events *handlers,
                                      struct error *error) {
    return process_start(device->timer.loop, "survey", (char *[]){NULL}, handlers, device, error);
}

void search_init(uv_loop_t *loop, struct device *devices, size_t first_slot,
                 const struct selection *chosen, const struct device_events *fleet_events) {
    static const struct device_keeper keeper = {start_surveyor, on_survey, NULL, on_survey_failure};
    static const struct device_events surveyor_events = {.change = on_surveyor_gone};
    gpus = devices;
    selection = chosen;
    events = fleet_events;
    device_init(&surveyor, loop, first_slot, &keeper, &surveyor_events);
    init_gpu(loop, first_slot);
    while (gpu_count < selection->count)
        add_gpu();
}

size_t search_gpu_count(void) {
    return gpu_count;
}

static void set_all(enum device_state state, const struct diagnosis *diagnosis) {
    for (size_t i = 0; i < gpu_count; i++)
        device_set_state(&gpus[i], state, diagnosis);
}

void search_start(void) {
    if (stage == TRYING || stage == SETTLED)
        return;
    surveyor.state = DEVICE_STARTING;
    failed_searches = 0;
    if (gpu_coverage && (selection->is_all || selection->count)) {
        search_after(0);
        set_all(DEVICE_STARTING, NULL);
        return;
    }
    struct diagnosis diagnosis =
        gpu_coverage
            ? diagnosis_of("gpus_none", "unset GPUD_GPUS, or leave out --gpus, to use a GPU",
                           "GPUD_GPUS is none")
            : diagnosis_of("cpu_only_build",
                           "to use a GPU, put nvcc on PATH and build again with -DGPUD_CUDA=ON",
                           "this gpud was built CPU-only, without the CUDA toolkit");
    set_all(DEVICE_UNAVAILABLE, &diagnosis);
}

void search_drain(void) {
    stage = STOPPED;
    device_halt(&surveyor);
    surveyor.state = DEVICE_DRAINED;
    for (size_t i = 0; i < gpu_count; i++)
        device_halt(&gpus[i]);
    struct diagnosis diagnosis =
        diagnosis_of("drained", "run `gpudctl resume`",
                     "the GPUs were drained, and stay so until `gpudctl resume`");
    set_all(DEVICE_DRAINED, &diagnosis);
}

void search_close(void) {
    stage = STOPPED;
    device_close(&surveyor);
    for (size_t i = 0; i < gpu_count; i++)
        device_close(&gpus[i]);
}

bool search_has_processes(void) {
    for (size_t i = 0; i < gpu_count; i++) {
        if (gpus[i].worker || gpus[i].stuck_workers)
            return true;
    }
    return surveyor.worker || surveyor.stuck_workers;
}

const struct findings *search_findings(void) {
    return &published;
}

const struct library *search_library(void) {
    return stage == SETTLED ? library() : NULL;
}
