#include "daemon/scheduler/fair_queue.h"

#include <stdlib.h>

bool fair_queue_init(struct fair_queue *queue, size_t most_shares) {
    *queue = (struct fair_queue){calloc(most_shares + 1, sizeof(struct share *))};
    return queue->heap;
}

void fair_queue_release(struct fair_queue *queue) {
    free(queue->heap);
    queue->heap = NULL;
}

static bool goes_before(const struct share *a, const struct share *b) {
    return a->used != b->used ? a->used < b->used : a->ticket < b->ticket;
}

static void place(struct fair_queue *queue, struct share *share, size_t position) {
    queue->heap[position] = share;
    share->position = position;
}

/* Fills the hole at `position`, moving the share up or down to where it belongs. */
static void settle(struct fair_queue *queue, struct share *share, size_t position) {
    struct share **heap = queue->heap;
    for (; position > 1 && goes_before(share, heap[position / 2]); position /= 2)
        place(queue, heap[position / 2], position);
    for (size_t child; (child = 2 * position) <= queue->share_count; position = child) {
        if (child < queue->share_count && goes_before(heap[child + 1], heap[child]))
            child++;
        if (!goes_before(heap[child], share))
            break;
        place(queue, heap[child], position);
    }
    place(queue, share, position);
}

void fair_queue_show(struct fair_queue *queue, struct share *share) {
    if (!share->position && share->length)
        settle(queue, share, ++queue->share_count);
}

void fair_queue_hide(struct fair_queue *queue, struct share *share) {
    if (!share->position)
        return;
    struct share *last = queue->heap[queue->share_count--];
    if (last != share)
        settle(queue, last, share->position);
    share->position = 0;
}

/* A guess must not move the clock: its refund would be credit against all who came meanwhile. */
static uint64_t certain_use(const struct share *share) {
    return share->used - share->advance;
}

/* New connections that started from the clock alone could keep it still, and so pass the others
 * for ever. */
static void catch_up_with_the_served(struct fair_queue *queue) {
    uint64_t least = UINT64_MAX;
    for (size_t position = 1; position <= queue->share_count; position++) {
        const struct share *share = queue->heap[position];
        if (share->recent_time && certain_use(share) < least)
            least = certain_use(share);
    }
    if (least != UINT64_MAX && queue->clock < least)
        queue->clock = least;
}

void fair_queue_add(struct fair_queue *queue, struct share *share, struct list *link,
                    bool at_front) {
    list_insert_before(at_front ? share->waiting.next : &share->waiting, link);
    queue->length++;
    if (share->length++ > 0)
        return;
    if (share->ticket == 0)
        catch_up_with_the_served(queue);
    if (share->used < queue->clock)
        share->used = queue->clock;
    share->ticket = ++queue->last_ticket;
    fair_queue_show(queue, share);
}

void fair_queue_remove(struct fair_queue *queue, struct share *share, struct list *link) {
    list_remove(link);
    queue->length--;
    if (--share->length == 0)
        fair_queue_hide(queue, share);
}

struct share *fair_queue_next(struct fair_queue *queue) {
    if (queue->share_count == 0)
        return NULL;
    struct share *first = queue->heap[1];
    if (queue->clock < certain_use(first))
        queue->clock = certain_use(first);
    return first;
}

void fair_queue_charge(struct fair_queue *queue, struct share *share, uint64_t guess) {
    share->used += guess;
    share->advance += guess;
    if (share->position)
        settle(queue, share, share->position);
}

void fair_queue_correct(struct fair_queue *queue, struct share *share, uint64_t guess,
                        uint64_t taken) {
    share->used += taken - guess;
    share->advance -= guess;
    if (share->position)
        settle(queue, share, share->position);
}
