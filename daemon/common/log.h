/* The daemon's log: one printable line at a time, on stderr. */
#ifndef GPUD_DAEMON_COMMON_LOG_H
#define GPUD_DAEMON_COMMON_LOG_H

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For what clients can cause at will. Past 20 lines a second they are only counted, unless the
 * daemon is verbose. */
void log_limited(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Silences the log, for commands that print a report instead. */
void log_mute(void);

#endif
