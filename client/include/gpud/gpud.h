/* libgpud-client: runs gpud's operators in the daemon, or here on the CPU.
 *
 *     float x[3] = {-1, 0, 1};
 *     gpud_tensor in = {x, GPUD_F32, 1, {3}}, out = {0};
 *     if (gpud_run(NULL, "gelu", &in, 1, NULL, 0, &out, 1, NULL, NULL) != GPUD_OK)
 *         fprintf(stderr, "%s\n", gpud_error());
 *     gpud_free(out.data);
 *
 * Ownership. Arguments are borrowed for the call, unless its comment says otherwise. A call that
 * fails leaves nothing to free. Every function that frees or closes accepts NULL.
 *
 * Threads. Any function may be called from any thread. One thread at a time builds a request;
 * once it is submitted, any may wait for it or cancel it. Nothing may use a handle while it is
 * being freed.
 *
 * Fork. The child may use every handle that it inherits, and gets its own connections, threads
 * and pool. Requests that were in progress complete there with GPUD_FORKED, and carry on in the
 * parent. Memory from gpud_alloc() stays shared between the two, and neither recycles it.
 *
 * The library never prints, exits or handles signals, and does nothing until it is called. */
#ifndef GPUD_H
#define GPUD_H

#include <gpud/placement.h>
#include <gpud/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUD_API __attribute__((visibility("default")))

/* ---- Names and errors ---- */

/* These three return static strings; the last two give "unknown" for a value they do not know. */
GPUD_API const char *gpud_version(void);
GPUD_API const char *gpud_status_name(gpud_status status); /* Such as "too_large". */
GPUD_API const char *gpud_dtype_name(gpud_dtype dtype);    /* NumPy's, such as "float32". */

/* Why this thread's last failed call failed: one line of UTF-8, valid until another fails. */
GPUD_API const char *gpud_error(void);

/* ---- Clients ---- */

/* A handle for one daemon. Wherever a client is taken, NULL means the process's default one, whose
 * socket is GPUD_SOCKET as it was when first needed, or else /run/gpud/gpud.sock. */
typedef struct gpud_client gpud_client;

/* Connects later, when a call needs to. Naming a socket, here or in GPUD_SOCKET, promises a daemon:
 * the first call waits for it for up to GPUD_WAIT seconds. NULL reads GPUD_SOCKET now. */
GPUD_API gpud_status gpud_client_open(const char *socket_path, gpud_client **client);

/* Its requests stay usable and keep the connection until they are freed. */
GPUD_API void gpud_client_close(gpud_client *client);

/* From now on, a call of this thread that has waited or computed for a while calls `check` about 20
 * times a second, and ends with GPUD_CANCELLED once that returns non-zero. This is how a program
 * answers Ctrl-C. NULL removes it. `check` may call the library. If it forks, the child must not
 * return from it. gpud_wait() and gpud_queue_next() do not call it: give them a short limit. */
GPUD_API void gpud_set_interrupt_check(int (*check)(void *context), void *context);

/* Returns GPUD_OK if `place` can take work, else GPUD_UNAVAILABLE with the reason. It keeps trying
 * for `wait` seconds; 0 asks once. A daemon that is starting its GPU answers for GPUD_ON_GPU when
 * it knows. One that requires a GPU cannot take work until it has one. */
GPUD_API gpud_status gpud_ping(gpud_client *client, gpud_place place, double wait);

/* Asks the daemon, at once or not at all, for a report on `topic`: "status" or "doctor" for people,
 * "status.json" or "doctor.json" for programs, "metrics" for Prometheus, or "packs" for what is
 * wrong with its packs, a line each. "packs.local" is the same for this process, and needs no
 * daemon. Release *text with gpud_free(). */
GPUD_API gpud_status gpud_report(gpud_client *client, const char *topic, char **text);

/* Tells the daemon to "drain" (give its GPUs back), "resume" or "stop", and waits until it has, for
 * at most `timeout` seconds unless that is 0. It obeys root and its own user. Like a report, this
 * does not wait for a daemon to appear. "cancel 3.17" cancels the request that the status calls
 * 3.17. */
GPUD_API gpud_status gpud_command(gpud_client *client, const char *command, double timeout);

/* ---- Operators ---- */

/* The names of the operators that `place` can run, sorted and ending with NULL. AUTO gives this
 * process's, and the daemon's too if one is there, without waiting for one; so does DEFAULT, unless
 * GPUD_ON is local. Release *names with one gpud_free(). */
GPUD_API gpud_status gpud_list_ops(gpud_client *client, gpud_place place, char ***names);

/* Looks in this process, and then in the daemon unless `place` is LOCAL, waiting for it as
 * a run would. *schema belongs to the
 * library and is valid until the client is closed. */
GPUD_API gpud_status gpud_describe(gpud_client *client, gpud_place place, const char *op,
                                   const gpud_schema **schema);

/* ---- Memory ---- */

/* Uninitialised, page-aligned memory that the daemon can reach. An input in it is never copied, and
 * nor is an output that shares no page with the rest of it, such as the whole buffer. If a request
 * is given up while a worker may still be writing there, that output is detached from the worker;
 * from then on it is private, and the buffer is copied like any other memory. */
GPUD_API gpud_status gpud_alloc(size_t bytes, void **data);

/* Copies `source` to read-only memory, and describes the copy in *constant. As an input it is
 * uploaded once, and plans made from it are found without reading it again. */
GPUD_API gpud_status gpud_constant(const gpud_tensor *source, gpud_tensor *constant);

/* Releases anything that this library allocated for the caller: a buffer, a constant's or an
 * output's `data`, a report, a list. A request keeps the buffers and constants that it was given
 * until it is freed itself, so those two kinds may be released early. */
GPUD_API void gpud_free(void *data);

/* ---- Running one operator ---- */

typedef struct gpud_options {
    uint32_t size;
    uint32_t flags; /* None yet. */
    double timeout; /* Seconds for adding the steps and for the run together; 0 for none. */
    void *user;     /* Handed back in gpud_result. */
    gpud_place place;
    uint32_t reserved; /* Zero. */
} gpud_options;

/* A static string such as "no_daemon", or "unknown". */
GPUD_API const char *gpud_reason_name(gpud_reason reason);

enum {
    /* A daemon was promised, and it or its GPU is missing: worth a warning. */
    GPUD_RESULT_BROKEN_PROMISE = 1
};

/* The caller sets `size`; the library fills in the rest, after a failed run too. */
typedef struct gpud_result {
    uint32_t size;
    uint32_t flags;
    void *user;
    gpud_device device;
    gpud_reason reason;
    char device_name[128]; /* Such as "local cpu", "daemon cpu" or "gpu 0 (NVIDIA L4)". */
    char why[512];         /* The reason in words; empty on a GPU. */
} gpud_result;

/* Runs one operator and waits for it. `options` and `result` may be NULL.
 *
 * An output whose `dtype` is 0 is filled in on success, with private memory to be released with
 * gpud_free(). Any other must have the dtype and shape that the operator gives, and overlap no
 * other operand; after a failure its contents are unspecified. An optional output that the
 * operator leaves out keeps its `dtype` of 0. */
GPUD_API gpud_status gpud_run(gpud_client *client, const char *op, const gpud_tensor *inputs,
                              size_t input_count, const gpud_attr *attrs, size_t attr_count,
                              gpud_tensor *outputs, size_t output_count,
                              const gpud_options *options, gpud_result *result);

/* ---- Requests: chains, shapes before the run, asynchronous calls ---- */

/* Steps that run in order on one device, once. Only the values asked for leave that device. A
 * building call that fails leaves the request as it was. */
typedef struct gpud_request gpud_request;

/* An input or a step's output within one request. */
typedef uint32_t gpud_value;

#define GPUD_MAX_STEPS 64
#define GPUD_MAX_VALUES 256

GPUD_API gpud_status gpud_request_new(gpud_client *client, const gpud_options *options,
                                      gpud_request **request);

/* The tensor's memory is borrowed: it must stay valid and unchanged from the start of the run until
 * the request completes. `data` may be NULL in a request that is only built to learn shapes. */
GPUD_API gpud_status gpud_request_input(gpud_request *request, const gpud_tensor *tensor,
                                        gpud_value *value);

/* gpud_describe() with the request's client and place, and within its timeout. New in 0.2. */
GPUD_API gpud_status gpud_request_describe(gpud_request *request, const char *op,
                                           const gpud_schema **schema);

#define GPUD_NO_VALUE UINT32_MAX /* Names an optional output that the operator left out. */

/* Checks and appends a step, and names its outputs. Blocks only to ask the daemon about an operator
 * that this process lacks. */
GPUD_API gpud_status gpud_request_step(gpud_request *request, const char *op,
                                       const gpud_value *inputs, size_t input_count,
                                       const gpud_attr *attrs, size_t attr_count,
                                       gpud_value *outputs, size_t output_count);

/* Gives a value's dtype and shape, with `data` set to NULL. */
GPUD_API gpud_status gpud_request_shape(const gpud_request *request, gpud_value value,
                                        gpud_tensor *tensor);

/* Asks for a step's output, in `tensor`, whose memory is borrowed until the request completes and
 * follows gpud_run()'s rules. With NULL the library allocates: see gpud_request_take(). */
GPUD_API gpud_status gpud_request_output(gpud_request *request, gpud_value value,
                                         const gpud_tensor *tensor);

/* Runs the request and waits for it, using this thread for the work. gpud_wait() then gives its
 * result. */
GPUD_API gpud_status gpud_request_run(gpud_request *request);

/* Collects completed requests, for event loops. */
typedef struct gpud_queue gpud_queue;

/* Starts requests without waiting for them, and in no promised order. Either all are accepted or
 * none is. Each accepted request completes exactly once, after which nothing touches the caller's
 * memory; it is then put in `queue`, unless that is NULL. Those that are past this client's quota
 * in the daemon wait in this process, within their timeouts. */
GPUD_API gpud_status gpud_submit(gpud_request *const *requests, size_t count, gpud_queue *queue);

/* Returns the request's status, or GPUD_PENDING if it has not completed within `seconds` (negative:
 * no limit). It can be called again, and sets gpud_error() and `result` (or NULL) each time. */
GPUD_API gpud_status gpud_wait(gpud_request *request, double seconds, gpud_result *result);

/* Asks a request to complete soon, or as soon as it is started, with GPUD_CANCELLED unless it gets
 * there first. Like a timeout, it waits for no daemon, and ends a step that runs in this process
 * within about a second. A pack's operator ends early only if it polls `should_stop`. */
GPUD_API void gpud_cancel(gpud_request *request);

/* After success, hands over an output that the library allocated; release its `data` with
 * gpud_free(). Outputs that are not taken are freed with the request. */
GPUD_API gpud_status gpud_request_take(gpud_request *request, gpud_value value,
                                       gpud_tensor *tensor);

/* A request in progress is first cancelled and waited for. It leaves its queue. */
GPUD_API void gpud_request_free(gpud_request *request);

GPUD_API gpud_status gpud_queue_new(gpud_queue **queue);

/* A descriptor that polls readable while the queue holds a request. Do not read or close it. */
GPUD_API int gpud_queue_fd(const gpud_queue *queue);

/* Removes and returns the request that completed first, or NULL if there is none within `seconds`
 * (negative: no limit). The request still belongs to the caller. */
GPUD_API gpud_request *gpud_queue_next(gpud_queue *queue, double seconds);

/* Requests that were submitted with it carry on. */
GPUD_API void gpud_queue_free(gpud_queue *queue);

#ifdef __cplusplus
}
#endif

#endif
