#include "daemon/server/admission.h"

#include <unistd.h>

#include "daemon/common/options.h"
#include "daemon/server/capacity.h"

/* The connections in each state. Of those that are otherwise equal, the first is closed first. */
static struct list lists[ADMISSIONS] = {
    LIST_EMPTY_AT(lists[HANDSHAKE]), LIST_EMPTY_AT(lists[STANDBY]), LIST_EMPTY_AT(lists[ADMITTED])};
static size_t counts[ADMISSIONS], early_descriptors;

static struct session *session_at(struct list *position) {
    return LIST_ITEM(position, struct session, admission_link);
}

static void join(struct session *session, enum admission admission) {
    session->admission = admission;
    list_append(&lists[admission], &session->admission_link);
    counts[admission]++;
    session->flow.user->handshake_count += admission == HANDSHAKE;
    session->flow.user->admitted_count += admission == ADMITTED;
}

static void leave(struct session *session) {
    list_remove(&session->admission_link);
    counts[session->admission]--;
    session->flow.user->handshake_count -= session->admission == HANDSHAKE;
    session->flow.user->admitted_count -= session->admission == ADMITTED;
}

static void move(struct session *session, enum admission admission) {
    leave(session);
    join(session, admission);
}

/* The first connection with the highest rank, or NULL. */
static struct session *highest(enum admission admission, size_t (*rank)(const struct session *)) {
    struct session *best = NULL;
    LIST_FOR_EACH (link, &lists[admission]) {
        if (!best || rank(session_at(link)) > rank(best))
            best = session_at(link);
    }
    return best;
}

static size_t rank_handshake(const struct session *session) {
    return session->flow.user->handshake_count;
}

static bool is_idle(const struct session *session) {
    return list_is_empty(&session->flow.jobs) && !session->awaits;
}

static size_t rank_standby(const struct session *session) {
    return is_idle(session);
}

static size_t rank_admitted(const struct session *session) {
    return 2 * session->flow.user->admitted_count + is_idle(session);
}

static size_t rank_early(const struct session *session) {
    return session && session->early_descriptors ? session->flow.user->early_descriptors : 0;
}

/* The client library takes this as it takes a refused Hello: it waits, and connects again. */
static void evict(struct session *session) {
    struct error error;
    capacity_refuse_connection(&error);
    session_close_with_error(session, &error);
}

/* The one to go is read once more first, in case its Hello has just arrived. */
void admission_enter(struct session *session) {
    join(session, HANDSHAKE);
    while (counts[HANDSHAKE] + counts[ADMITTED] >
           options.max_connections + spare_descriptors.handshake) {
        struct session *silent = highest(HANDSHAKE, rank_handshake);
        peer_read(&silent->peer);
        if (silent->admission == HANDSHAKE && !silent->peer.is_closed)
            evict(silent);
    }
}

/* A full daemon takes a connection from the user who has the most, if that evens them out. */
static bool admit(struct session *session) {
    if (counts[ADMITTED] < options.max_connections) {
        move(session, ADMITTED);
        return true;
    }
    struct session *other = highest(ADMITTED, rank_admitted);
    if (other->flow.user->admitted_count < session->flow.user->admitted_count + 2)
        return false;
    move(session, ADMITTED);
    evict(other);
    return true;
}

static bool is_connected(pid_t process) {
    LIST_FOR_EACH (link, &sessions) {
        if (process && LIST_ITEM(link, struct session, link)->client.pid == process)
            return true;
    }
    return false;
}

/* Where the kernel does not say who a client is, it may be a liveness probe. A process that is
 * connected already must be refused, which tells the library to close its idle connections: it
 * could otherwise wait for ever for a place that it holds itself. */
static bool may_stand_by(const struct session *session) {
    uid_t uid = session->client.uid;
    return (uid == 0 || uid == geteuid() || uid == UNKNOWN_UID) &&
           !is_connected(session->client.pid);
}

/* Standby comes before eviction, so that asking for the status disturbs nobody. */
gpud_status admission_for_hello(struct session *session, struct error *error) {
    if (counts[ADMITTED] < options.max_connections || !may_stand_by(session))
        return admit(session) ? GPUD_OK : capacity_refuse_connection(error);
    if (counts[STANDBY] >= spare_descriptors.standby)
        evict(highest(STANDBY, rank_standby));
    move(session, STANDBY);
    return GPUD_OK;
}

/* A client that has just been refused is pausing, and loses nothing if it is the next to go. */
gpud_status admission_for_work(struct session *session, struct error *error) {
    if (session->admission == ADMITTED || admit(session))
        return GPUD_OK;
    list_remove(&session->admission_link);
    list_prepend(&lists[STANDBY], &session->admission_link);
    return capacity_refuse_connection(error);
}

static void set_early_descriptors(struct session *session, size_t count) {
    early_descriptors += count - session->early_descriptors;
    session->flow.user->early_descriptors += count - session->early_descriptors;
    session->early_descriptors = count;
}

void admission_count_descriptors(struct session *session) {
    set_early_descriptors(session, session->peer.channel.received_count);
    while (early_descriptors > spare_descriptors.early) {
        struct session *holder = NULL;
        for (enum admission admission = HANDSHAKE; admission < ADMISSIONS; admission++) {
            struct session *other = highest(admission, rank_early);
            holder = rank_early(other) > rank_early(holder) ? other : holder;
        }
        struct error error;
        capacity_refuse_early_descriptors(&error);
        session_close_with_error(holder, &error);
    }
}

void admission_leave(struct session *session) {
    set_early_descriptors(session, 0);
    leave(session);
    if (counts[ADMITTED] < options.max_connections && counts[STANDBY])
        move(session_at(lists[STANDBY].next), ADMITTED);
}

size_t admission_count(enum admission admission) {
    return counts[admission];
}

struct session *admission_any(void) {
    for (enum admission admission = HANDSHAKE; admission < ADMISSIONS; admission++) {
        if (counts[admission])
            return session_at(lists[admission].next);
    }
    return NULL;
}
