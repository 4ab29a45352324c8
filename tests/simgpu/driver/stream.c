// Streams and events. Work runs as late as the rules allow: only when something waits for it.
// Under any seed but 1, other streams also run ahead at random, as early as the rules allow.
#include "driver/driver.h"
#include "settings.h"

#include <stdlib.h>

// Events and other streams may refer to a stream after it is destroyed, so it is never freed.
struct CUstream_st {
    struct handle handle;
    CUstream older; // in the list of all that ever were
    struct work *first, *last;
    uint64_t queued, finished;
    uint64_t queried; // how much had been queued at the last query
    uint64_t time;    // when the last of its work ends, in microseconds
    bool is_blocking; // takes turns with the default stream
};

struct CUevent_st {
    struct handle handle;
    struct position position; // with no stream if it was never recorded
    bool was_queried;
    bool is_timed, is_blocking;
    uint64_t time;
};

static CUstream newest;
static uint64_t host_time; // the latest that has been waited for

static CUstream create_stream(CUcontext context) {
    CUstream stream = allocate_zeroed(1, sizeof *stream);
    stream->handle.context = context;
    stream->older = newest;
    return newest = stream;
}

static struct position end_of(CUstream stream) {
    return (struct position){stream, stream->queued};
}

static bool is_reached(struct position position) {
    return !position.stream || position.stream->finished >= position.count;
}

static void drop_first(CUstream stream) {
    struct work *work = stream->first;
    stream->first = work->next;
    stream->finished++;
    free(work->owned);
    free(work);
}

static CUresult run_to(struct position position) {
    while (!is_reached(position)) {
        CUcontext context = position.stream->handle.context;
        const struct work *work = position.stream->first;
        if (context->fault == CUDA_SUCCESS)
            context_fail(context, work->run(work, context));
        drop_first(position.stream);
    }
    return position.stream ? position.stream->handle.context->fault : CUDA_SUCCESS;
}

// Lets later work overtake earlier work of `own`, unless an event holds it back.
static void run_others_ahead(CUstream own) {
    static uint64_t draws;
    for (CUstream stream = newest; own && settings.seed != 1 && stream; stream = stream->older) {
        if (stream == own || !stream->first)
            continue;
        uint64_t random = scramble(scramble(settings.seed) + ++draws);
        uint64_t waiting = stream->queued - stream->finished;
        if (random % 4 == 0)
            run_to((struct position){stream, stream->queued - (random >> 8) % waiting});
    }
}

static uint64_t later(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static CUresult wait_for(struct position position) {
    run_others_ahead(position.stream);
    CUresult status = run_to(position);
    report_counters();
    return status;
}

static CUresult run_wait(const struct work *work, CUcontext context) {
    (void)context;
    return run_to(work->position);
}

static void append(CUstream stream, struct work work) {
    struct work *copy = allocate_zeroed(1, sizeof *copy);
    *copy = work;
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->queued++;
}

static void append_wait(CUstream stream, struct position position) {
    if (!is_reached(position))
        append(stream, (struct work){.run = run_wait, .position = position});
}

// The default stream and the blocking streams of its context wait for each other.
static void take_turn(CUstream stream) {
    CUcontext context = stream->handle.context;
    if (stream->is_blocking && context->default_stream)
        append_wait(stream, end_of(context->default_stream));
    if (stream == context->default_stream)
        for (CUstream other = newest; other; other = other->older)
            if (other->is_blocking && other->handle.context == context)
                append_wait(stream, end_of(other));
}

static bool waits_for_another_stream(CUstream stream) {
    for (const struct work *work = stream->first; work; work = work->next)
        if (work->run == run_wait && !is_reached(work->position))
            return true;
    return false;
}

// Whether new work on `own` could run beside a kernel that another stream has not finished.
static bool overlaps_a_kernel(CUstream own) {
    for (CUstream stream = newest; stream; stream = stream->older)
        for (const struct work *work = stream->first; stream != own && work; work = work->next)
            if (work->kind == WORK_KERNEL)
                return !waits_for_another_stream(own);
    return false;
}

static uint64_t microseconds_of(const struct work *work) {
    if (work->kind != WORK_HOST_COPY || !settings.link_rate)
        return 1;
    return later(1, work->transfer.size * 1000000 / settings.link_rate);
}

void stream_enqueue(CUstream stream, struct work work) {
    take_turn(stream);
    counters.overlapping_copies += work.kind == WORK_HOST_COPY && overlaps_a_kernel(stream);
    append(stream, work);
    stream->time = later(stream->time, host_time) + microseconds_of(&work);
    run_others_ahead(stream);
}

CUresult stream_finish(CUstream stream) {
    take_turn(stream);
    host_time = later(host_time, stream->time);
    return wait_for(end_of(stream));
}

CUstream stream_resolve(CUcontext context, CUstream stream) {
    if (stream && stream != CU_STREAM_LEGACY)
        return handle_is_live(HANDLE_STREAM, stream) && stream->handle.context == context ? stream
                                                                                          : NULL;
    if (!context->default_stream)
        context->default_stream = create_stream(context);
    return context->default_stream;
}

bool streams_use(const void *resource) {
    for (CUstream stream = newest; stream; stream = stream->older)
        for (const struct work *work = stream->first; work; work = work->next)
            if (work->uses == resource)
                return true;
    return false;
}

void streams_discard(CUcontext context) {
    for (CUstream stream = newest; stream; stream = stream->older)
        while (stream->handle.context == context && stream->first)
            drop_first(stream);
}

void stream_destroy(struct handle *handle) {
    handle_remove(HANDLE_STREAM, handle);
}

void event_destroy(struct handle *handle) {
    handle_remove(HANDLE_EVENT, handle);
    free(handle);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!phStream || Flags & ~CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    CUstream stream = *phStream = create_stream(call.context);
    stream->is_blocking = !(Flags & CU_STREAM_NON_BLOCKING);
    handle_add(HANDLE_STREAM, &stream->handle, call.context);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle_is_live(HANDLE_STREAM, hStream))
        return CUDA_ERROR_INVALID_HANDLE;
    stream_destroy(&hStream->handle);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    counters.waits++;
    CUstream stream = stream_resolve(call.context, hStream);
    return stream ? stream_finish(stream) : CUDA_ERROR_INVALID_HANDLE;
}

// The first query finds new work unfinished. The second runs it, so that polling ends.
CUresult cuStreamQuery(CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    counters.polls++;
    CUstream stream = stream_resolve(call.context, hStream);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult status = wait_for((struct position){stream, stream->queried});
    stream->queried = stream->queued;
    return status == CUDA_SUCCESS && stream->first ? CUDA_ERROR_NOT_READY : status;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags) {
    DRIVER_CALL(NEEDS_CONTEXT);
    CUstream stream = stream_resolve(call.context, hStream);
    if (!stream || !handle_is_live(HANDLE_EVENT, hEvent))
        return CUDA_ERROR_INVALID_HANDLE;
    if (Flags != CU_EVENT_WAIT_DEFAULT)
        return CUDA_ERROR_INVALID_VALUE;
    append_wait(stream, hEvent->position);
    stream->time = later(stream->time, hEvent->time);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    DRIVER_CALL(NEEDS_CONTEXT);
    for (CUstream stream = newest; stream; stream = stream->older)
        if (stream->handle.context == call.context)
            run_to(end_of(stream));
    report_counters();
    return call.context->fault;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!phEvent || Flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_VALUE;
    CUevent event = *phEvent = allocate_zeroed(1, sizeof *event);
    event->is_timed = !(Flags & CU_EVENT_DISABLE_TIMING);
    event->is_blocking = Flags & CU_EVENT_BLOCKING_SYNC;
    handle_add(HANDLE_EVENT, &event->handle, call.context);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle_is_live(HANDLE_EVENT, hEvent))
        return CUDA_ERROR_INVALID_HANDLE;
    event_destroy(&hEvent->handle);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT);
    CUstream stream = stream_resolve(call.context, hStream);
    if (!stream || !handle_is_live(HANDLE_EVENT, hEvent) || hEvent->handle.context != call.context)
        return CUDA_ERROR_INVALID_HANDLE;
    take_turn(stream);
    hEvent->position = end_of(stream);
    hEvent->time = later(stream->time, host_time);
    hEvent->was_queried = false;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle_is_live(HANDLE_EVENT, hEvent))
        return CUDA_ERROR_INVALID_HANDLE;
    counters.polls++;
    if (hEvent->was_queried || is_reached(hEvent->position)) {
        counters.waits++;
        host_time = later(host_time, hEvent->time);
        return wait_for(hEvent->position);
    }
    hEvent->was_queried = true;
    return CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle_is_live(HANDLE_EVENT, hEvent))
        return CUDA_ERROR_INVALID_HANDLE;
    counters.waits++;
    counters.spinning_waits += !hEvent->is_blocking;
    host_time = later(host_time, hEvent->time);
    return wait_for(hEvent->position);
}

// The header's macro names an export that drivers before CUDA 12.8 lack.
#undef cuEventElapsedTime
__attribute__((visibility("default"))) CUresult cuEventElapsedTime(float *pMilliseconds,
                                                                   CUevent hStart, CUevent hEnd);

// The time is simulated: see microseconds_of().
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!pMilliseconds)
        return CUDA_ERROR_INVALID_VALUE;
    if (!handle_is_live(HANDLE_EVENT, hStart) || !handle_is_live(HANDLE_EVENT, hEnd) ||
        !hStart->is_timed || !hEnd->is_timed || !hStart->position.stream || !hEnd->position.stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!is_reached(hStart->position) || !is_reached(hEnd->position))
        return CUDA_ERROR_NOT_READY;
    *pMilliseconds = (float)(int64_t)(hEnd->time - hStart->time) / 1000;
    return CUDA_SUCCESS;
}
