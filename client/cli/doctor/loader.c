/* Follows a program such as TensorFlow: it takes the first libcuda.so.1 that the loader offers, and
 * looks no further. This needs no gpud. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "client/cli/doctor/doctor.h"

static int write_survey(FILE *out, const void *unused) {
    (void)unused;
    static struct survey survey;
    const char *setting = getenv("GPUD_CUDA_DRIVER");
    survey_search(&survey);
    if (setting && *setting)
        survey_add_setting(&survey, setting);
    host_read(&survey.host);
    return fwrite(&survey, sizeof survey, 1, out) != 1;
}

/* The parent takes the last that is written. */
static int tell(FILE *out, struct failure *failure, const char *words) {
    text_copy(failure->words, sizeof failure->words, words);
    fwrite(failure, sizeof *failure, 1, out);
    fflush(out);
    return EXIT_FAILURE;
}

static int try_driver(FILE *out, const void *path) {
    struct failure failure = {FAILURE_CRASH, STEP_LOAD};
    tell(out, &failure, "while it was being loaded");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    int (*init)(unsigned) = NULL, (*version)(int *) = NULL;
    if (library) {
        *(void **)&init = dlsym(library, "cuInit");
        *(void **)&version = dlsym(library, "cuDriverGetVersion");
    }
    if (!init || !version) {
        failure.kind = FAILURE_REPORTED;
        return tell(out, &failure, library ? "it is not NVIDIA's" : dlerror());
    }
    failure.step = STEP_INIT;
    version(&failure.cuda_version);
    tell(out, &failure, "in cuInit");
    failure.result = init(0);
    failure.kind = FAILURE_REPORTED;
    char words[32];
    text_format(words, sizeof words, "cuInit gave error %d", failure.result);
    tell(out, &failure, words);
    return failure.result != 0;
}

static void try_pick(struct loader_check *check, size_t pick, double seconds) {
    const struct survey *survey = &check->findings.survey;
    struct child_output output = child_run(try_driver, survey->libraries[pick].path, seconds);
    struct failure failure = {FAILURE_NO_PROCESS, .words = "cannot start a process"};
    child_take(&output, &failure, sizeof failure);
    if (failure.kind == FAILURE_CRASH && output.timed_out) {
        failure.kind = FAILURE_TIMEOUT;
        text_format(failure.words, sizeof failure.words, "timed out after %g s %s", seconds,
                    failure.words);
    } else if (failure.kind == FAILURE_CRASH) {
        text_format(failure.words, sizeof failure.words, "crashed (%s) %s",
                    WIFSIGNALED(output.status) ? strsignal(WTERMSIG(output.status)) : "it exited",
                    failure.words);
    }
    check->is_usable = output.status == 0 && failure.kind == FAILURE_REPORTED;
    if (!check->is_usable)
        check->diagnosis = diagnose_failure(&survey->host, &survey->libraries[pick], &failure);
    findings_judge(&check->findings, pick, check->is_usable ? NULL : &check->diagnosis,
                   failure.cuda_version);
}

/* A toolkit's compat library is no advice to give: without the host's driver it finds no GPU. */
static struct diagnosis diagnose_no_pick(const struct survey *survey) {
    const struct library *faulty = NULL;
    for (size_t i = 0; i < survey->library_count; i++) {
        const struct library *library = &survey->libraries[i];
        if (!library->defect && library->origin != ORIGIN_TOOLKIT)
            return diagnose_hidden(library);
        if (!faulty && library->origin == ORIGIN_LOADER)
            faulty = library;
    }
    return faulty ? diagnose_defect(faulty) : diagnose_absence(survey);
}

void doctor_check_loader(struct loader_check *check, double seconds) {
    static struct survey survey;
    check->driver = "";
    check->diagnosis.code = "";
    struct child_output output = child_run(write_survey, NULL, seconds);
    if (!child_take(&output, &survey, sizeof survey)) {
        check->diagnosis = diagnose_worker(&(struct failure){
            FAILURE_TIMEOUT, .words = "did not finish looking at the driver's files and nodes"});
        return;
    }
    findings_begin(&check->findings, &survey);
    size_t pick = 0;
    while (pick < survey.library_count && !survey.libraries[pick].is_loaders_pick)
        pick++;
    if (pick == survey.library_count) {
        check->diagnosis = diagnose_no_pick(&survey);
        return;
    }
    check->driver = survey.libraries[pick].path;
    if (survey.libraries[pick].defect)
        check->diagnosis = diagnose_defect(&survey.libraries[pick]);
    else
        try_pick(check, pick, seconds);
}
