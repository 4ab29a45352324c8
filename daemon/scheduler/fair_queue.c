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

static bool goes_before(const struct fair_node *a, const struct fair_node *b) {
    return a->used != b->used ? a->used < b->used : a->ticket < b->ticket;
}

static void place(struct fair_heap *heap, struct fair_node *node, size_t position) {
    heap->nodes[position] = node;
    node->position = position;
}

/* Fills the hole at `position`, moving the node up or down to where it belongs. */
static void sift(struct fair_heap *heap, struct fair_node *node, size_t position) {
    struct fair_node **nodes = heap->nodes;
    for (; position > 1 && goes_before(node, nodes[position / 2]); position /= 2)
        place(heap, nodes[position / 2], position);
    for (size_t child; (child = 2 * position) <= heap->count; position = child) {
        if (child < heap->count && goes_before(nodes[child + 1], nodes[child]))
            child++;
        if (!goes_before(nodes[child], node))
            break;
        place(heap, nodes[child], position);
    }
    place(heap, node, position);
}

static bool heap_reserve(struct fair_heap *heap, size_t count) {
    if (count <= heap->capacity)
        return true;
    struct fair_node **nodes = (struct fair_node **)realloc(
        (void *)heap->nodes, (2 * count + 1) * sizeof(struct fair_node *));
    if (!nodes)
        return false;
    heap->nodes = nodes;
    heap->capacity = 2 * count;
    return true;
}

static void heap_insert(struct fair_heap *heap, struct fair_node *node) {
    if (!node->position)
        sift(heap, node, ++heap->count);
}

static void heap_remove(struct fair_heap *heap, struct fair_node *node) {
    if (!node->position)
        return;
    struct fair_node *last = heap->nodes[heap->count--];
    if (last != node)
        sift(heap, last, node->position);
    node->position = 0;
}

/* Estimates must not move the clock. If one were too high, its correction would put the node
 * ahead of every other that arrived meanwhile. */
static uint64_t measured_use(const struct fair_node *node) {
    return node->used - node->estimated;
}

static struct fair_node *heap_next(struct fair_heap *heap) {
    struct fair_node *first = heap->nodes[1];
    if (heap->clock < measured_use(first))
        heap->clock = measured_use(first);
    return first;
}

/* A stream of newcomers, each starting at the clock, would keep it from advancing and would always
 * go first. So the clock first moves up to the least use among those that have been served. */
static void advance_clock(struct fair_heap *heap) {
    uint64_t least = UINT64_MAX;
    for (size_t position = 1; position <= heap->count; position++) {
        const struct fair_node *node = heap->nodes[position];
        if (node->was_served && measured_use(node) < least)
            least = measured_use(node);
    }
    if (least != UINT64_MAX && heap->clock < least)
        heap->clock = least;
}

/* For a node that had nothing waiting. */
static void catch_up(struct fair_heap *heap, struct fair_node *node, uint64_t credit) {
    if (node->ticket == 0) {
        advance_clock(heap);
        credit = 0;
    }
    if (node->used + credit < heap->clock)
        node->used = heap->clock - credit;
    node->ticket = ++heap->last_ticket;
}

static void charge(struct fair_heap *heap, struct fair_node *node, uint64_t estimate) {
    node->used += estimate;
    node->estimated += estimate;
    if (node->position)
        sift(heap, node, node->position);
}

static void correct(struct fair_heap *heap, struct fair_node *node, uint64_t estimate,
                    uint64_t taken) {
    node->used += taken - estimate;
    node->estimated -= estimate;
    node->was_served = true;
    if (node->position)
        sift(heap, node, node->position);
}

bool fair_queue_init(struct fair_queue *queue, size_t most_users) {
    *queue = (struct fair_queue){0};
    list_init(&queue->expected);
    return heap_reserve(&queue->users, most_users);
}

void fair_queue_release(struct fair_queue *queue) {
    free((void *)queue->users.nodes);
    queue->users.nodes = NULL;
}

void user_account_init(struct user_account *user) {
    *user = (struct user_account){0};
    list_init(&user->expected_link);
}

void user_account_release(struct user_account *user) {
    list_remove(&user->expected_link);
    free((void *)user->connections.nodes);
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
    heap_insert(&account->user->connections, &account->node);
    heap_insert(&queue->users, &account->user->node);
}

void fair_queue_hide(struct fair_queue *queue, struct account *account) {
    heap_remove(&account->user->connections, &account->node);
    if (account->user->connections.count == 0)
        heap_remove(&queue->users, &account->user->node);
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
        catch_up(&queue->users, &user->node, USER_CREDIT_NS);
    }
    if (account->length++ == 0) {
        catch_up(&user->connections, &account->node, 0);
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
    struct user_account *user = LIST_ITEM(heap_next(&queue->users), struct user_account, node);
    return LIST_ITEM(heap_next(&user->connections), struct account, node);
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
        else if (queue->users.nodes[1]->used >= measured_use(&user->node) + lead)
            return user->expected_until - now;
    }
    return 0;
}

void fair_queue_charge(struct fair_queue *queue, struct account *account, uint64_t estimate,
                       uint64_t now) {
    struct user_account *user = account->user;
    charge(&user->connections, &account->node, estimate);
    charge(&queue->users, &user->node, estimate);
    if (user->length == 0)
        expect(queue, user, now);
}

void fair_queue_add_debt(struct fair_queue *queue, struct user_account *user, uint64_t time) {
    correct(&queue->users, &user->node, 0, time);
}

void fair_queue_correct(struct fair_queue *queue, struct user_account *user,
                        struct account *account, uint64_t estimate, uint64_t taken) {
    if (account)
        correct(&user->connections, &account->node, estimate, taken);
    correct(&queue->users, &user->node, estimate, taken);
    user->recent_time = taken;
    if (user->length > 0 || taken < SHORTEST_AWAITED_NS) {
        list_remove(&user->expected_link);
        return;
    }
    user->answered_at = uv_hrtime();
    expect(queue, user, user->answered_at);
}
