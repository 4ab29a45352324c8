/* The commands. main() has checked their flags and how many words they were given. */
#ifndef GPUDCTL_COMMANDS_H
#define GPUDCTL_COMMANDS_H

#include "client/cli/arguments.h"

enum outcome command_run(gpud_client *client, const struct arguments *arguments);
enum outcome command_ops(gpud_client *client, const struct arguments *arguments);
enum outcome command_ping(gpud_client *client, const struct arguments *arguments);
enum outcome command_status(gpud_client *client, const struct arguments *arguments);
enum outcome command_doctor(gpud_client *client, const struct arguments *arguments);
enum outcome command_metrics(gpud_client *client, const struct arguments *arguments);
enum outcome command_drain(gpud_client *client, const struct arguments *arguments);
enum outcome command_resume(gpud_client *client, const struct arguments *arguments);
enum outcome command_cancel(gpud_client *client, const struct arguments *arguments);
enum outcome command_stop(gpud_client *client, const struct arguments *arguments);
enum outcome command_selftest(gpud_client *client, const struct arguments *arguments);
enum outcome command_bench(gpud_client *client, const struct arguments *arguments);

#endif
