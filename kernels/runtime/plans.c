/* A plan keeps the inputs that it was made from, as a private copy or in a constant, and matches
 * only a call whose inputs equal them byte for byte. So one client can never plant a plan for
 * another.
 *
 * Inputs that change on every call would flush the cache. So a plan from plain inputs is on
 * probation until it is used again, and is evicted when its builder makes the next one. Inputs that
 * come back after that are known by their fingerprint, and their plan is then kept like any other.
 */
#include "kernels/runtime/plans.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/common/tensor.h"
#include "kernels/runtime/call.h"

enum { MAX_PLANS = 256, PROBATION_BYTES = 1 << 20, FINGERPRINT_SAMPLES = 256 };

/* An input that a plan depends on. */
struct source {
    gpud_tensor tensor; /* In host memory. */
    uint32_t input;
    bool is_borrowed; /* The tensor is the constant below, and not a copy. */
    /* A constant known to hold the same bytes, which spares comparing them. */
    uint64_t constant_id;
    const void *constant_data;
};

struct plan {
    struct list link;
    uint32_t users;
    bool is_on_probation;
    size_t bytes;
    struct resource *resources;
    struct plan_key key;
    void *result;
    uint32_t source_count;
    struct source sources[];
};

void plan_cache_init(struct plan_cache *cache, struct backend *backend, size_t max_bytes) {
    *cache = (struct plan_cache){PTHREAD_MUTEX_INITIALIZER, backend, .max_bytes = max_bytes};
    list_init(&cache->plans);
}

static void plan_free(struct plan *plan, struct backend *backend) {
    resources_release(plan->resources, backend);
    free(plan);
}

/* One that is in use only stops matching, and goes when its last user is done. */
static void evict(struct plan_cache *cache, struct plan *plan) {
    plan->key.build = NULL;
    if (plan->users > 0)
        return;
    list_remove(&plan->link);
    cache->count--;
    cache->bytes -= plan->bytes;
    plan_free(plan, cache->backend);
}

static void trim(struct plan_cache *cache, size_t max_count, size_t max_bytes) {
    struct list *link = cache->plans.previous;
    while (link != &cache->plans && (cache->count > max_count || cache->bytes > max_bytes)) {
        struct plan *plan = LIST_ITEM(link, struct plan, link);
        link = link->previous;
        if (plan->users == 0)
            evict(cache, plan);
    }
}

static bool copy_source(struct plan_cache *cache, struct plan *plan, struct source *source) {
    size_t bytes = gpud_tensor_bytes(&source->tensor);
    struct resource *resource = malloc(sizeof *resource);
    void *copy = host_alloc(bytes, &(struct error){0});
    if (!resource || !copy) {
        free(resource);
        host_free(copy);
        return false;
    }
    *resource = (struct resource){plan->resources, RESOURCE_HOST_MEMORY, copy, bytes};
    plan->resources = resource;
    plan->bytes += bytes;
    cache->bytes += bytes;
    source->tensor.data = memcpy(copy, source->tensor.data, bytes);
    source->is_borrowed = false;
    return true;
}

void plan_cache_release_constant(struct plan_cache *cache, uint64_t constant_id, bool keep_plans) {
    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH (link, &cache->plans) {
        struct plan *plan = LIST_ITEM(link, struct plan, link);
        for (uint32_t i = 0; plan->key.build && i < plan->source_count; i++) {
            struct source *source = &plan->sources[i];
            if (source->is_borrowed && source->constant_id == constant_id &&
                !(keep_plans && copy_source(cache, plan, source))) {
                evict(cache, plan);
                break;
            }
        }
    }
    trim(cache, MAX_PLANS, cache->max_bytes);
    pthread_mutex_unlock(&cache->lock);
}

void plan_cache_clear(struct plan_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    trim(cache, 0, 0);
    pthread_mutex_unlock(&cache->lock);
}

bool plan_cache_evict_oldest(struct plan_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    size_t count = cache->count;
    trim(cache, count - 1, SIZE_MAX);
    bool has_evicted = cache->count < count;
    pthread_mutex_unlock(&cache->lock);
    return has_evicted;
}

/* The lock keeps out a constant's release, which may add a copy to a plan that is in use. */
double plan_host_bytes(struct plan_cache *cache, const struct plan *plan) {
    double bytes = 0;
    pthread_mutex_lock(&cache->lock);
    for (const struct resource *resource = plan->resources; resource; resource = resource->next)
        bytes += (double)resource->host_bytes;
    pthread_mutex_unlock(&cache->lock);
    return bytes;
}

uint32_t plan_input_bits(const struct plan *plan) {
    return plan->key.inputs;
}

void plan_unuse(struct plan_cache *cache, struct plan *plan) {
    pthread_mutex_lock(&cache->lock);
    if (--plan->users == 0 && !plan->key.build)
        evict(cache, plan);
    trim(cache, MAX_PLANS, cache->max_bytes);
    pthread_mutex_unlock(&cache->lock);
}

/* Describes the key's inputs in host memory, fetching those that an earlier step left on a GPU. */
static uint32_t gather_sources(struct call *call, uint32_t inputs, struct source *sources) {
    uint32_t count = 0;
    for (uint32_t i = 0; inputs >> i && !call->status; i++) {
        if (!(inputs >> i & 1))
            continue;
        const struct value *value = call->program->values[call->step->inputs[i]];
        struct source *source = &sources[count++];
        *source = (struct source){call->inputs[i], i, false, value->bytes ? value->constant_id : 0,
                                  value->tensor.data};
        if (!call->backend->is_gpu || value->bytes == 0)
            continue;
        if (call->snapshot_inputs >> i & 1) {
            source->tensor.data = call->snapshots[i];
        } else if (value->role == VALUE_INPUT) {
            source->tensor.data = value->tensor.data;
        } else {
            source->tensor.data =
                call_alloc(call, &call->resources, RESOURCE_HOST_MEMORY, value->bytes);
            call->api.host->read(&call->api, source->tensor.data, value->resident, value->bytes);
        }
    }
    return count;
}

static bool source_matches(struct source *kept, const struct source *given) {
    if (kept->tensor.dtype != given->tensor.dtype ||
        !tensor_same_shape(&kept->tensor, &given->tensor))
        return false;
    if (given->constant_id && given->constant_id == kept->constant_id &&
        given->constant_data == kept->constant_data)
        return true;
    if (memcmp(kept->tensor.data, given->tensor.data, gpud_tensor_bytes(&kept->tensor)) != 0)
        return false;
    if (given->constant_id && !kept->is_borrowed) {
        kept->constant_id = given->constant_id;
        kept->constant_data = given->constant_data;
    }
    return true;
}

static bool plan_matches(struct plan *plan, const struct plan_key *key,
                         const struct source *sources, uint32_t source_count) {
    if (plan->key.build != key->build || plan->key.inputs != key->inputs ||
        plan->key.size != key->size ||
        (key->size && memcmp(plan->key.bytes, key->bytes, key->size) != 0))
        return false;
    for (uint32_t i = 0; i < source_count; i++) {
        if (!source_matches(&plan->sources[i], &sources[i]))
            return false;
    }
    return true;
}

static struct plan *find(struct plan_cache *cache, const struct plan_key *key,
                         const struct source *sources, uint32_t source_count) {
    struct plan *found = NULL;
    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH (link, &cache->plans) {
        struct plan *plan = LIST_ITEM(link, struct plan, link);
        if (plan_matches(plan, key, sources, source_count)) {
            list_remove(link);
            list_prepend(&cache->plans, link);
            plan->users++;
            plan->is_on_probation = false;
            found = plan;
            break;
        }
    }
    *(found ? &cache->hits : &cache->misses) += 1;
    pthread_mutex_unlock(&cache->lock);
    return found;
}

/* FNV-1a over bytes spread evenly through the data. A collision only keeps a plan for longer. */
static uint64_t add_samples(uint64_t hash, const void *data, size_t bytes) {
    size_t stride = bytes / FINGERPRINT_SAMPLES | 1;
    for (size_t at = 0; at < bytes; at += stride)
        hash = (hash ^ ((const uint8_t *)data)[at]) * UINT64_C(0x100000001b3);
    return hash + bytes;
}

static bool was_seen_before(const struct plan_cache *cache, uint64_t fingerprint) {
    for (size_t i = 0; i < cache->fingerprint_count && i < PLAN_FINGERPRINTS; i++) {
        if (cache->fingerprints[i] == fingerprint)
            return true;
    }
    return false;
}

/* Before the new plan is built, so that it gets their memory. Small ones may stay. */
static void evict_unproven(struct plan_cache *cache, gpud_plan_builder *build) {
    size_t bytes = 0;
    LIST_FOR_EACH (link, &cache->plans) {
        struct plan *plan = LIST_ITEM(link, struct plan, link);
        if (plan->is_on_probation && plan->key.build == build &&
            (bytes += plan->bytes) > PROBATION_BYTES)
            evict(cache, plan);
    }
}

/* Returns whether a plan that is about to be built is on probation. */
static bool begin_probation(struct plan_cache *cache, const struct plan_key *key,
                            const struct source *sources, uint32_t source_count) {
    uint64_t fingerprint = add_samples((uintptr_t)key->build, key->bytes, key->size);
    bool is_plain = false;
    for (uint32_t i = 0; i < source_count; i++) {
        const gpud_tensor *tensor = &sources[i].tensor;
        fingerprint = add_samples(fingerprint, tensor->data, gpud_tensor_bytes(tensor));
        is_plain |= !sources[i].constant_id;
    }
    pthread_mutex_lock(&cache->lock);
    bool is_on_probation = is_plain && !was_seen_before(cache, fingerprint);
    if (is_on_probation) {
        cache->fingerprints[cache->fingerprint_count++ % PLAN_FINGERPRINTS] = fingerprint;
        evict_unproven(cache, key->build);
    }
    pthread_mutex_unlock(&cache->lock);
    return is_on_probation;
}

void *plan_alloc(struct call *call, size_t bytes, bool on_device) {
    call->building->bytes += bytes;
    return call_alloc(call, &call->building->resources,
                      on_device ? RESOURCE_DEVICE_MEMORY : RESOURCE_HOST_MEMORY, bytes);
}

static void *keep_copy(struct call *call, const void *data, size_t bytes) {
    void *copy = call->status ? NULL : plan_alloc(call, bytes, false);
    return copy && !call_copy(call, copy, data, bytes) ? copy : NULL;
}

/* Shows the builder the plan's own copy, so that what is built and what is matched are the same. On
 * a GPU the rest of the call uses that upload too. An earlier step's output needs none, since no
 * client can write to it. */
static void show_copy(struct call *call, const struct source *source) {
    gpud_call *api = &call->api;
    uint32_t input = source->input;
    if (!call->backend->is_gpu) {
        call->inputs[input].data = source->tensor.data;
        return;
    }
    if (call->snapshot_inputs >> input & 1 ||
        call->program->values[call->step->inputs[input]]->role != VALUE_INPUT)
        return;
    size_t bytes = gpud_tensor_bytes(&source->tensor);
    call->inputs[input].data = api->host->scratch(api, bytes);
    api->host->write(api, call->inputs[input].data, source->tensor.data, bytes);
    call->snapshots[input] = source->tensor.data;
    call->snapshot_inputs |= 1U << input;
}

/* A plan whose builder raised a refusal is no plan: the next such call must be refused too. */
static void refuse_if_raised(struct call *call) {
    gpud_call *api = &call->api;
    uint64_t refusal = GPUD_NO_REFUSAL;
    if (api->refusal)
        api->host->read(api, &refusal, api->refusal, sizeof refusal);
    if (!call->status && refusal != GPUD_NO_REFUSAL)
        call_explain(call, refusal);
}

static void run_builder(struct call *call, struct plan *plan, const struct source *sources,
                        uint32_t source_count) {
    /* This may be inside another builder, which must get its own view of the inputs back. */
    struct plan *outer = call->building;
    void *shown[GPUD_MAX_OPERANDS];
    for (uint32_t i = 0; i < source_count; i++)
        shown[i] = call->inputs[sources[i].input].data;
    call->building = plan;
    plan->key.bytes = keep_copy(call, plan->key.bytes, plan->key.size);
    for (uint32_t i = 0; i < source_count; i++) {
        plan->sources[i] = sources[i];
        if ((plan->sources[i].is_borrowed = sources[i].constant_id != 0))
            continue;
        plan->sources[i].tensor.data =
            keep_copy(call, sources[i].tensor.data, gpud_tensor_bytes(&sources[i].tensor));
        show_copy(call, &plan->sources[i]);
    }
    if (!call->status)
        call_invoke(call, NULL, plan->key.build, plan->key.bytes, &plan->result);
    refuse_if_raised(call);
    for (uint32_t i = 0; !call->backend->is_gpu && i < source_count; i++)
        call->inputs[sources[i].input].data = shown[i];
    call->building = outer;
}

static struct plan *build(struct call *call, const struct plan_key *key,
                          const struct source *sources, uint32_t source_count) {
    struct plan *plan = malloc(sizeof *plan + source_count * sizeof *sources);
    if (!plan) {
        call->status = fail_no_memory(call->error);
        return NULL;
    }
    *plan = (struct plan){.users = 1, .key = *key, .source_count = source_count};
    struct plan_cache *cache = call->backend->plans;
    plan->is_on_probation = begin_probation(cache, key, sources, source_count);
    run_builder(call, plan, sources, source_count);
    if (call->status) {
        plan_free(plan, call->backend);
        return NULL;
    }
    pthread_mutex_lock(&cache->lock);
    /* One that could never fit goes last, where it is evicted without flushing the others. */
    list_insert_before(plan->bytes > cache->max_bytes ? &cache->plans : cache->plans.next,
                       &plan->link);
    cache->count++;
    cache->bytes += plan->bytes;
    pthread_mutex_unlock(&cache->lock);
    return plan;
}

void plan_find_or_build(struct call *call, const struct plan_key *key, const void **result) {
    struct source sources[GPUD_MAX_OPERANDS];
    uint32_t source_count = gather_sources(call, key->inputs, sources);
    if (call->status)
        return;
    struct resource *resource = malloc(sizeof *resource);
    if (!resource) {
        call->status = fail_no_memory(call->error);
        return;
    }
    struct plan *plan = find(call->backend->plans, key, sources, source_count);
    if (!plan && !(plan = build(call, key, sources, source_count))) {
        free(resource);
        return;
    }
    *resource = (struct resource){call->resources, RESOURCE_PLAN, plan};
    call->resources = resource;
    *result = plan->result;
}
