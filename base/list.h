/* Intrusive, circular, doubly linked lists. A head and a link are the same struct. */
#ifndef GPUD_BASE_LIST_H
#define GPUD_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next, *previous;
};

#define LIST_EMPTY_AT(head) \
    { &(head), &(head) }

#define LIST_ITEM(link, type, member) ((type *)(void *)((char *)(link)-offsetof(type, member)))

/* Declares `link`. The body may remove that one link, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `link` is a name. */
#define LIST_FOR_EACH(link, head)                                                     \
    for (struct list *link = (head)->next, *link##_next = link->next; link != (head); \
         link = link##_next, link##_next = link->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *list) {
    list->next = list->previous = list;
}

/* For a link: whether it is in no list. */
static inline bool list_is_empty(const struct list *list) {
    return list->next == list;
}

static inline void list_insert_before(struct list *position, struct list *link) {
    link->next = position;
    link->previous = position->previous;
    position->previous->next = link;
    position->previous = link;
}

static inline void list_append(struct list *head, struct list *link) {
    list_insert_before(head, link);
}

static inline void list_prepend(struct list *head, struct list *link) {
    list_insert_before(head->next, link);
}

/* Harmless on a link that is in no list. */
static inline void list_remove(struct list *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Removes and returns the first link, or NULL. */
static inline struct list *list_pop(struct list *head) {
    struct list *link = head->next;
    if (link == head)
        return NULL;
    head->next = link->next;
    link->next->previous = head;
    list_init(link);
    return link;
}

#endif
