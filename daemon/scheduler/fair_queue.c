#include "daemon/scheduler/fair_queue.h"

#include <stdlib.h>
#include <uv.h>

enum {
    /* A user who comes back may be this far behind, and so makes up for turns that it missed. */
    USER_CREDIT_NS = 20000000,
    /* A user is waited for if its think time is at most this many times its request's time, and at
     * most LONGEST_PAUSE_NS. A device that is shared evenly is then busy at least half the time. */
    THINK_TIME_RATIO = 2,
    LONGEST_PAUSE_NS = 5000000,
    /* No client turns around quickly enough to be waited for after a shorter request. */
    SHORTEST_AWAITED_NS = 10000
};

static bool goes_before(const struct share *a, const struct share *b) {
    return a->used != b->used ? a->used < b->used : a->ticket < b->ticket;
}

static void place(struct share_heap *heap, struct share *share, size_t position) {
    heap->shares[position] = share;
    share->position = position;
}

/* Fills the hole at `position`, moving the share up or down to where it belongs. */
static void sift(struct share_heap *heap, struct share *share, size_t position) {
    struct share **shares = heap->shares;
    for (; position > 1 && goes_before(share, shares[position / 2]); position /= 2)
        place(heap, shares[position / 2], position);
    for (size_t child; (child = 2 * position) <= heap->count; position = child) {
        if (child < heap->count && goes_before(shares[child + 1], shares[child]))
            child++;
        if (!goes_before(shares[child], share))
            break;
        place(heap, shares[child], position);
    }
    place(heap, share, position);
}

static bool heap_reserve(struct share_heap *heap, size_t count) {
    if (count <= heap->capacity)
        return true;
    struct share **shares =
        (struct share **)realloc((void *)heap->shares, (2 * count + 1) * sizeof(struct share *));
    if (!shares)
        return false;
    heap->shares = shares;
    heap->capacity = 2 * count;
    return true;
}

static void heap_insert(struct share_heap *heap, struct share *share) {
    if (!share->position)
        sift(heap, share, ++heap->count);
}

static void heap_remove(struct share_heap *heap, struct share *share) {
    if (!share->position)
        return;
    struct share *last = heap->shares[heap->count--];
    if (last != share)
        sift(heap, last, share->position);
    share->position = 0;
}

/* Estimates must not move the clock. If one were too high, its correction would put the share
 * ahead of every other that arrived meanwhile. */
static uint64_t measured_use(const struct share *share) {
    return share->used - share->estimated;
}

static struct share *heap_next(struct share_heap *heap) {
    struct share *first = heap->shares[1];
    if (heap->clock < measured_use(first))
        heap->clock = measured_use(first);
    return first;
}

/* A stream of newcomers, each starting at the clock, would keep it from advancing and would always
 * go first. So the clock first moves up to the least use among those that have been served. */
static void advance_clock(struct share_heap *heap) {
    uint64_t least = UINT64_MAX;
    for (size_t position = 1; position <= heap->count; position++) {
        const struct share *share = heap->shares[position];
        if (share->was_served && measured_use(share) < least)
            least = measured_use(share);
    }
    if (least != UINT64_MAX && heap->clock < least)
        heap->clock = least;
}

/* For a share that had nothing waiting. */
static void catch_up(struct share_heap *heap, struct share *share, uint64_t credit) {
    if (share->ticket == 0) {
        advance_clock(heap);
        credit = 0;
    }
    if (share->used + credit < heap->clock)
        share->used = heap->clock - credit;
    share->ticket = ++heap->last_ticket;
}

static void charge(struct share_heap *heap, struct share *share, uint64_t estimate) {
    share->used += estimate;
    share->estimated += estimate;
    if (share->position)
        sift(heap, share, share->position);
}

static void correct(struct share_heap *heap, struct share *share, uint64_t estimate,
                    uint64_t taken) {
    share->used += taken - estimate;
    share->estimated -= estimate;
    share->was_served = true;
    if (share->position)
        sift(heap, share, share->position);
}

bool fair_queue_init(struct fair_queue *queue, size_t most_users) {
    *queue = (struct fair_queue){0};
    list_init(&queue->expected);
    return heap_reserve(&queue->users, most_users);
}

void fair_queue_release(struct fair_queue *queue) {
    free((void *)queue->users.shares);
    queue->users.shares = NULL;
}

void user_account_init(struct user_account *user) {
    *user = (struct user_account){0};
    list_init(&user->expected_link);
}

void user_account_release(struct user_account *user) {
    list_remove(&user->expected_link);
    free((void *)user->connections.shares);
}

bool user_account_reserve(struct user_account *user, size_t connections) {
    return heap_reserve(&user->connections, connections);
}

void account_init(struct account *account, struct user_account *user) {
    *account = (struct account){.user = user};
    list_init(&account->waiting);
}

void fair_queue_show(struct fair_queue *queue, struct account *account) {
    if (account->length == 0)
        return;
    heap_insert(&account->user->connections, &account->share);
    heap_insert(&queue->users, &account->user->share);
}

void fair_queue_hide(struct fair_queue *queue, struct account *account) {
    heap_remove(&account->user->connections, &account->share);
    if (account->user->connections.count == 0)
        heap_remove(&queue->users, &account->user->share);
}

static uint64_t longest_think_time(const struct user_account *user) {
    uint64_t most = THINK_TIME_RATIO * user->recent_time;
    return most < LONGEST_PAUSE_NS ? most : LONGEST_PAUSE_NS;
}

/* One long gap counts for little, since the machine may only have been busy. */
static void measure_think_time(struct user_account *user) {
    uint64_t gap = uv_hrtime() - user->answered_at, most = 4 * longest_think_time(user);
    user->think_time = (7 * user->think_time + (gap < most ? gap : most)) / 8;
    user->answered_at = 0;
}

static void expect(struct fair_queue *queue, struct user_account *user, uint64_t now) {
    list_remove(&user->expected_link);
    if (user->recent_time < SHORTEST_AWAITED_NS || user->think_time > longest_think_time(user))
        return;
    user->expected_until = now + longest_think_time(user);
    list_append(&queue->expected, &user->expected_link);
}

void fair_queue_add(struct fair_queue *queue, struct account *account, struct list *link,
                    bool at_front) {
    struct user_account *user = account->user;
    list_insert_before(at_front ? account->waiting.next : &account->waiting, link);
    queue->length++;
    if (user->length++ == 0) {
        list_remove(&user->expected_link);
        if (user->answered_at)
            measure_think_time(user);
        catch_up(&queue->users, &user->share, USER_CREDIT_NS);
    }
    if (account->length++ == 0) {
        catch_up(&user->connections, &account->share, 0);
        fair_queue_show(queue, account);
    }
}

void fair_queue_remove(struct fair_queue *queue, struct account *account, struct list *link) {
    list_remove(link);
    queue->length--;
    account->user->length--;
    if (--account->length == 0)
        fair_queue_hide(queue, account);
}

struct account *fair_queue_next(struct fair_queue *queue) {
    if (queue->users.count == 0)
        return NULL;
    struct user_account *user = LIST_ITEM(heap_next(&queue->users), struct user_account, share);
    return LIST_ITEM(heap_next(&user->connections), struct account, share);
}

/* While a user thinks, the others may get one request's time ahead of it, which keeps the device
 * busy. They may not while its request is being sent, since a longer batch delays its answer. */
uint64_t fair_queue_pause(struct fair_queue *queue, uint64_t now) {
    if (queue->users.count == 0)
        return 0;
    LIST_FOR_EACH (link, &queue->expected) {
        const struct user_account *user = LIST_ITEM(link, struct user_account, expected_link);
        uint64_t lead = user->answered_at ? user->recent_time : 0;
        if (now >= user->expected_until)
            list_remove(link);
        else if (queue->users.shares[1]->used >= measured_use(&user->share) + lead)
            return user->expected_until - now;
    }
    return 0;
}

void fair_queue_charge(struct fair_queue *queue, struct account *account, uint64_t estimate,
                       uint64_t now) {
    struct user_account *user = account->user;
    charge(&user->connections, &account->share, estimate);
    charge(&queue->users, &user->share, estimate);
    if (user->length == 0)
        expect(queue, user, now);
}

void fair_queue_add_debt(struct fair_queue *queue, struct user_account *user, uint64_t time) {
    correct(&queue->users, &user->share, 0, time);
}

void fair_queue_correct(struct fair_queue *queue, struct user_account *user,
                        struct account *account, uint64_t estimate, uint64_t taken) {
    if (account)
        correct(&user->connections, &account->share, estimate, taken);
    correct(&queue->users, &user->share, estimate, taken);
    user->recent_time = taken;
    if (user->length > 0 || taken < SHORTEST_AWAITED_NS) {
        list_remove(&user->expected_link);
        return;
    }
    user->answered_at = uv_hrtime();
    expect(queue, user, user->answered_at);
}
