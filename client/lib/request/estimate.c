#include "client/lib/request/estimate.h"

#include <math.h>

#include "client/lib/settings.h"
#include "kernels/runtime/backend.h"
#include "kernels/runtime/cpu_speed.h"

/* The whole trip, for a daemon that gives no measurements. */
#define DEFAULT_LATENCY 200e-6
#define DEFAULT_BYTES_PER_SECOND 0x1p32

/* What the daemon's measurements leave out: the way through its socket and server and back, and the
 * copy of ordinary memory to or from a region. Timing these would add the machine's load of the
 * moment to every later decision. */
#define SOCKET_LATENCY 40e-6
#define STAGING_BYTES_PER_SECOND 0x1p33

/* Less work than this, on the CPU that costs were fitted on, is far from worth any trip. It is left
 * unscaled, so that a process with only tiny calls never measures its CPU. */
#define LEAST_SCALED_SECONDS 2e-6

/* Operators give a thread at least this much work, and some of theirs is done by one alone. */
#define SECONDS_PER_THREAD 50e-6
#define SERIAL_FRACTION 0.05

static double local_seconds(const struct program *program) {
    double seconds = 1e-9 * program_cost(program);
    if (seconds < LEAST_SCALED_SECONDS)
        return seconds;
    seconds *= cpu_cost_scale();
    struct error ignored;
    const struct backend *cpu = cpu_backend(&ignored);
    double threads = fmax(1, fmin(cpu ? cpu->threads : 1, seconds / SECONDS_PER_THREAD));
    return seconds * (SERIAL_FRACTION + (1 - SERIAL_FRACTION) / threads); /* Amdahl's law. */
}

struct estimate estimate_request(const gpud_request *request) {
    double bytes = 0, staged_bytes = 0;
    for (const struct operand *operand = request->operands; operand; operand = operand->next) {
        bool is_shared = operand->buffer && buffer_region(operand->buffer);
        bytes += is_shared && operand->value->constant_id ? 0 : (double)operand->value->bytes;
        staged_bytes += is_shared ? 0 : (double)operand->value->bytes;
    }

    const gpud_client *client = request->client;
    bool is_measured = client->gpu_latency_ns != 0;
    double latency = DEFAULT_LATENCY, transfer = bytes / DEFAULT_BYTES_PER_SECOND;
    if (is_measured || client->state == CONNECTION_HANDSHAKE) {
        latency = SOCKET_LATENCY + 1e-9 * (double)client->gpu_latency_ns;
        transfer = staged_bytes / STAGING_BYTES_PER_SECOND +
                   (is_measured ? bytes / (double)client->link_bytes_per_second : 0);
    }

    struct error ignored;
    const struct settings *settings = settings_get(&ignored);
    if (settings->auto_latency >= 0)
        latency = settings->auto_latency;
    if (settings->auto_bandwidth)
        transfer = bytes / (double)settings->auto_bandwidth;
    bool is_overridden = settings->auto_latency >= 0 && settings->auto_bandwidth;
    return (struct estimate){local_seconds(&request->program), latency + transfer, bytes,
                             is_measured || is_overridden};
}
