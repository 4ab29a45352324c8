/* The daemon's figures in Prometheus's text format. */
#ifndef GPUD_SERVER_METRICS_H
#define GPUD_SERVER_METRICS_H

#include <stdio.h>

void metrics_report(FILE *out);

#endif
