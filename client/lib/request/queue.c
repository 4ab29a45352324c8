#include "client/lib/request/queue.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/resource_limit.h"
#include "client/lib/clock.h"
#include "client/lib/descriptor.h"
#include "client/lib/lock.h"
#include "client/lib/request/request.h"

struct gpud_queue {
    struct list link;
    size_t references; /* The caller's, and one for each request. */
    int descriptor;    /* An eventfd that is not zero just while `done` is not empty. */
    struct list done;
};

static struct list queues = LIST_EMPTY_AT(queues);

static void release(gpud_queue *queue) {
    if (--queue->references > 0)
        return;
    list_remove(&queue->link);
    close(queue->descriptor);
    free(queue);
}

void queue_join(gpud_queue *queue, gpud_request *request) {
    request->queue = queue;
    queue->references++;
}

void queue_push(gpud_request *request) {
    gpud_queue *queue = request->queue;
    if (list_is_empty(&queue->done))
        eventfd_write(queue->descriptor, 1);
    list_append(&queue->done, &request->queue_link);
}

void queue_leave(gpud_request *request) {
    gpud_queue *queue = request->queue;
    if (!queue)
        return;
    if (request->phase == PHASE_DONE) {
        list_remove(&request->queue_link);
        if (list_is_empty(&queue->done))
            eventfd_read(queue->descriptor, &(eventfd_t){0});
    }
    request->queue = NULL;
    release(queue);
}

/* The child gets an eventfd of its own, under the number that its event loop already knows. */
void queues_after_fork(void) {
    LIST_FOR_EACH (link, &queues) {
        gpud_queue *queue = LIST_ITEM(link, gpud_queue, link);
        close(queue->descriptor);
        int fresh = descriptor_eventfd();
        if (!list_is_empty(&queue->done))
            eventfd_write(fresh, 1);
        if (fresh != queue->descriptor) {
            queue->descriptor = dup3(fresh, queue->descriptor, O_CLOEXEC);
            close(fresh);
        }
    }
}

gpud_queue *queue_new(struct error *error) {
    gpud_queue *queue = malloc(sizeof *queue);
    if (!queue) {
        fail_no_memory(error);
        return NULL;
    }
    *queue = (gpud_queue){.references = 1, .descriptor = descriptor_eventfd()};
    if (queue->descriptor < 0) {
        fail(error, GPUD_NO_MEMORY, "cannot make an eventfd: %s%s", strerror(errno),
             limit_note(errno));
        free(queue);
        return NULL;
    }
    list_init(&queue->done);
    list_append(&queues, &queue->link);
    return queue;
}

int gpud_queue_fd(const gpud_queue *queue) {
    return queue ? queue->descriptor : -1;
}

gpud_request *gpud_queue_next(gpud_queue *queue, double seconds) {
    if (!queue)
        return NULL;
    double until = clock_after(seconds);
    gpud_request *request = NULL;
    lock_acquire();
    while (list_is_empty(&queue->done) && clock_now() < until)
        completion_wait(until);
    if (!list_is_empty(&queue->done)) {
        request = LIST_ITEM(queue->done.next, gpud_request, queue_link);
        queue_leave(request);
    }
    lock_release();
    return request;
}

void gpud_queue_free(gpud_queue *queue) {
    if (!queue)
        return;
    lock_acquire();
    release(queue);
    lock_release();
}
