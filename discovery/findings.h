/* A survey with a verdict on each library, as doctor prints it. */
#ifndef GPUD_DISCOVERY_FINDINGS_H
#define GPUD_DISCOVERY_FINDINGS_H

#include <stdio.h>

#include "discovery/diagnosis.h"

struct verdict {
    const char *code; /* "ok", a diagnosis's code, or NULL if the library was not tried. */
    char text[MESSAGE_BYTES];
    int cuda_version; /* 0 if unknown. */
};

struct findings {
    bool has_survey;
    struct survey survey;
    struct verdict verdicts[MAX_LIBRARIES];
};

/* Takes the survey, and passes the verdicts that need no trial. */
void findings_begin(struct findings *findings, const struct survey *survey);

/* `diagnosis` is NULL if the library works. */
void findings_judge(struct findings *findings, size_t library, const struct diagnosis *diagnosis,
                    int cuda_version);

/* As lines for people, or as further members of a JSON object. */
void findings_print(FILE *out, const struct findings *findings, bool as_json);

/* As two lines, or as the members code, reason and fix. Empty ones are left out, or null. */
void findings_print_diagnosis(FILE *out, const char *code, const char *cause, const char *fix,
                              bool as_json);

/* One line of doctor's, unless the text is empty. */
void findings_print_line(FILE *out, const char *label, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
