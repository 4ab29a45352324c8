#include "daemon/scheduler/user.h"

#include <stdlib.h>

/* A user who has left is remembered, or reconnecting would clear its debt. Past this many users,
 * the one who has been away longest is forgotten. */
enum { REMEMBERED_USERS = 1024 };

static struct list users = LIST_EMPTY_AT(users); /* The latest to connect is first. */
static size_t user_count, connected_count;

static void forget_one(void) {
    for (struct list *link = users.previous; link != &users; link = link->previous) {
        struct user *user = LIST_ITEM(link, struct user, link);
        if (user->connection_count || user->job_count || user->regions.count)
            continue;
        for (size_t i = 0; i < sizeof user->accounts / sizeof *user->accounts; i++)
            user_account_release(&user->accounts[i]);
        list_remove(link);
        free(user);
        user_count--;
        return;
    }
}

static struct user *find_or_add(uid_t uid) {
    LIST_FOR_EACH (link, &users) {
        if (LIST_ITEM(link, struct user, link)->uid == uid)
            return LIST_ITEM(link, struct user, link);
    }
    if (user_count >= REMEMBERED_USERS)
        forget_one();
    struct user *user = malloc(sizeof *user);
    if (!user)
        return NULL;
    *user = (struct user){.uid = uid};
    for (size_t i = 0; i < sizeof user->accounts / sizeof *user->accounts; i++)
        user_account_init(&user->accounts[i]);
    list_init(&user->link);
    user_count++;
    return user;
}

struct user *user_connect(uid_t uid) {
    struct user *user = find_or_add(uid);
    if (!user)
        return NULL;
    list_remove(&user->link);
    list_prepend(&users, &user->link);
    for (size_t i = 0; i < sizeof user->accounts / sizeof *user->accounts; i++) {
        if (!user_account_reserve(&user->accounts[i], user->connection_count + 1))
            return NULL;
    }
    connected_count += user->connection_count++ == 0;
    return user;
}

void user_disconnect(struct user *user) {
    connected_count -= --user->connection_count == 0;
}

size_t users_connected(void) {
    return connected_count;
}
