/* A device's cache of plans: what operators work out once and use many times. */
#ifndef GPUD_RUNTIME_PLANS_H
#define GPUD_RUNTIME_PLANS_H

#include <gpud/pack.h>
#include <pthread.h>

#include "base/list.h"

struct backend;
struct call;
struct plan;

enum { PLAN_FINGERPRINTS = 256 };

struct plan_cache {
    pthread_mutex_t lock;
    struct backend *backend;
    struct list plans; /* Most recently used first. */
    size_t count, bytes, max_bytes;
    uint64_t hits, misses;
    uint64_t fingerprints[PLAN_FINGERPRINTS]; /* Of the last plans that were put on probation. */
    size_t fingerprint_count;
};

/* The arguments of gpud_host's `plan`. */
struct plan_key {
    gpud_plan_builder *build;
    const void *bytes;
    size_t size;
    uint32_t inputs;
};

void plan_cache_init(struct plan_cache *cache, struct backend *backend, size_t max_bytes);

/* Frees every plan that no call is using. */
void plan_cache_clear(struct plan_cache *cache);

/* Frees the least recently used of those. Returns false if there is none. */
bool plan_cache_evict_oldest(struct plan_cache *cache);

double plan_host_bytes(struct plan_cache *cache, const struct plan *plan);

/* Call before a constant's memory goes away. Its plans take copies of it, or else are dropped. */
void plan_cache_release_constant(struct plan_cache *cache, uint64_t constant_id, bool keep_plans);

/* The call holds the plan until its resources are released. A failure is recorded in the call. */
void plan_find_or_build(struct call *call, const struct plan_key *key, const void **result);

/* For the plan that the call is building. */
void *plan_alloc(struct call *call, size_t bytes, bool on_device);

void plan_unuse(struct plan_cache *cache, struct plan *plan);

/* The bits of the inputs that a plan depends on. */
uint32_t plan_input_bits(const struct plan *plan);

#endif
