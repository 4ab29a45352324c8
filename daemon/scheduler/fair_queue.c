#include "daemon/scheduler/fair_queue.h"

#include <stdlib.h>

bool fair_queue_init(struct fair_queue *queue, size_t most_accounts) {
    *queue = (struct fair_queue){calloc(most_accounts + 1, sizeof(struct account *))};
    return queue->heap;
}

void fair_queue_release(struct fair_queue *queue) {
    free(queue->heap);
    queue->heap = NULL;
}

static bool goes_before(const struct account *a, const struct account *b) {
    return a->used != b->used ? a->used < b->used : a->ticket < b->ticket;
}

static void place(struct fair_queue *queue, struct account *account, size_t position) {
    queue->heap[position] = account;
    account->position = position;
}

/* Fills the hole at `position`, moving the account up or down to where it belongs. */
static void sift(struct fair_queue *queue, struct account *account, size_t position) {
    struct account **heap = queue->heap;
    for (; position > 1 && goes_before(account, heap[position / 2]); position /= 2)
        place(queue, heap[position / 2], position);
    for (size_t child; (child = 2 * position) <= queue->account_count; position = child) {
        if (child < queue->account_count && goes_before(heap[child + 1], heap[child]))
            child++;
        if (!goes_before(heap[child], account))
            break;
        place(queue, heap[child], position);
    }
    place(queue, account, position);
}

void fair_queue_show(struct fair_queue *queue, struct account *account) {
    if (!account->position && account->length)
        sift(queue, account, ++queue->account_count);
}

void fair_queue_hide(struct fair_queue *queue, struct account *account) {
    if (!account->position)
        return;
    struct account *last = queue->heap[queue->account_count--];
    if (last != account)
        sift(queue, last, account->position);
    account->position = 0;
}

/* Estimates must not move the clock. If one were too high, its correction would put the account
 * ahead of every connection that arrived meanwhile. */
static uint64_t measured_use(const struct account *account) {
    return account->used - account->estimated;
}

/* A stream of new connections, each starting at the clock, would keep it from advancing and would
 * always go first. So the clock first moves up to the least use among accounts that have been
 * served. */
static void advance_clock(struct fair_queue *queue) {
    uint64_t least = UINT64_MAX;
    for (size_t position = 1; position <= queue->account_count; position++) {
        const struct account *account = queue->heap[position];
        if (account->recent_time && measured_use(account) < least)
            least = measured_use(account);
    }
    if (least != UINT64_MAX && queue->clock < least)
        queue->clock = least;
}

void fair_queue_add(struct fair_queue *queue, struct account *account, struct list *link,
                    bool at_front) {
    list_insert_before(at_front ? account->waiting.next : &account->waiting, link);
    queue->length++;
    if (account->length++ > 0)
        return;
    if (account->ticket == 0)
        advance_clock(queue);
    if (account->used < queue->clock)
        account->used = queue->clock;
    account->ticket = ++queue->last_ticket;
    fair_queue_show(queue, account);
}

void fair_queue_remove(struct fair_queue *queue, struct account *account, struct list *link) {
    list_remove(link);
    queue->length--;
    if (--account->length == 0)
        fair_queue_hide(queue, account);
}

struct account *fair_queue_next(struct fair_queue *queue) {
    if (queue->account_count == 0)
        return NULL;
    struct account *first = queue->heap[1];
    if (queue->clock < measured_use(first))
        queue->clock = measured_use(first);
    return first;
}

void fair_queue_charge(struct fair_queue *queue, struct account *account, uint64_t estimate) {
    account->used += estimate;
    account->estimated += estimate;
    if (account->position)
        sift(queue, account, account->position);
}

void fair_queue_correct(struct fair_queue *queue, struct account *account, uint64_t estimate,
                        uint64_t taken) {
    account->used += taken - estimate;
    account->estimated -= estimate;
    if (account->position)
        sift(queue, account, account->position);
}
