/* The methods that pick one sample and keep its bits: order 0, and labels.
 *
 * A lane holds a key that stands for an element. That is its bits or, for 8 bytes, the half that
 * labels differ in; other 8-byte labels are left to the reference. */
#define REAL_BYTES 4
#include "kernels/common/simd/gather.h"
#include "kernels/ops/interpolate/locate.h"

/* Single precision cannot tell weights that are closer than this from a tie. */
#define CLOSE_WEIGHTS 1e-5f

/* Elements are read 4 bytes at a time or more, so the windows at an image's very end, which could
 * read past it, go to the reference. `reach` is from a window's start to its last element. */
SIMD_INLINE void keep_inside(const struct run *run, struct group *group, int64_t reach) {
    const struct interpolation *job = run->job;
    uint32_t last = (uint32_t)(job->image_elements * job->element_bytes - reach - 4);
    vu32 offsets = vu32_load(group->offsets);
    vi32 is_late = offsets > last;
    if (!vi32_mask_bits(is_late))
        return;
    group->reference_lanes |= vi32_mask_bits(is_late) & ~group->constant_lanes;
    vu32_store(group->offsets, offsets & ~(vu32)is_late);
}

SIMD_INLINE vi32 load_words(const char *from, const struct group *group) {
    return vi32_gather((struct addresses){true, from, group->offsets}, 0, 4, 4);
}

static __attribute__((noinline)) vi32 load_keys(const struct interpolation *job, const char *from,
                                                struct group *group) {
    vi32 keys;
    if (job->element_bytes < 8) {
        keys = load_words(from, group) & (int32_t)(UINT32_MAX >> (32 - 8 * job->element_bytes));
    } else {
        struct addresses elements = {true, from, group->offsets};
        vi32 halves[2];
        vi32_split_pairs(vi32_gather(elements, 0, 4, 8), vi32_gather(elements, 2, 4, 8), halves);
        bool is_float = job->dtype == GPUD_F64;
        vi32 is_lost = is_float ? halves[0] != 0 : halves[1] != halves[0] >> 31;
        group->reference_lanes |= vi32_mask_bits(is_lost) & ~group->constant_lanes;
        keys = halves[is_float];
    }
    return job->dtype == GPUD_F32 || job->dtype == GPUD_F64 ? keys & (keys != INT32_MIN) : keys;
}

/* NOLINTBEGIN(clang-analyzer-core.*): it does not see that the groups cover the run. */
/* Stores one channel of a run. Lanes that take cval hold its low bits already. */
static void store_keys(const struct run *run, const struct group *groups, const vi32 *vectors,
                       int64_t channel) {
    const struct interpolation *job = run->job;
    const int32_t *keys = (const int32_t *)vectors;
    int64_t count = run->count, stride = job->channels;
    char *restrict to = run->results + channel * job->element_bytes;
    int bytes = job->element_bytes;
    int64_t done = 0;
    for (; stride == 1 && (bytes == 1 || bytes == 4) && done + LANES <= count; done += LANES) {
        vi32 vector = vectors[done / LANES];
        if (bytes == 4) {
            vi32_store((int32_t *)to + done, vector);
        } else {
            vi32_store_low_bytes(&vector, vector, 1);
            memcpy(to + done, &vector, LANES);
        }
    }
    for (int64_t i = done; bytes == 1 && i < count; i++)
        to[i * stride] = (char)keys[i];
    for (int64_t i = 0; bytes == 2 && i < count; i++)
        ((int16_t *)to)[i * stride] = (int16_t)keys[i];
    for (int64_t i = done; bytes == 4 && i < count; i++)
        ((int32_t *)to)[i * stride] = keys[i];
    for (int64_t i = 0; bytes == 8 && i < count; i++) {
        uint64_t bits = job->dtype == GPUD_F64 ? (uint64_t)keys[i] << 32 : (uint64_t)keys[i];
        bool is_constant = groups[i / LANES].constant_lanes >> i % LANES & 1;
        ((uint64_t *)to)[i * stride] = is_constant ? job->cval_bits : bits;
    }
}
/* NOLINTEND(clang-analyzer-core.*) */

/* Takes each lane's labels in turn, until those that are left weigh too little to win. Lanes with a
 * close result go to the reference, so the keys' order does not matter. */
SIMD_INLINE vi32 vote(vi32 keys[8], struct group *group) {
    vi32 differences = {0};
    for (int i = 1; i < 8; i++)
        differences |= keys[i] ^ keys[0];
    if (!(vi32_mask_bits(differences != 0) & ~group->constant_lanes))
        return keys[0];
    vi32 winner = {0};
    vf32 most = {0}, second = {0}, left = splat(1);
    vi32 label = keys[0];
    for (int round = 0; round < 8; round++) {
        /* The label's weight is the linear interpolation of 1 where it is and 0 elsewhere. */
        vf32 rows[4], planes[2];
        for (int i = 0; i < 4; i++)
            rows[i] = where(keys[2 * i] == label, group->weights[2][0]) +
                      where(keys[2 * i + 1] == label, group->weights[2][1]);
        for (int i = 0; i < 2; i++)
            planes[i] =
                vf32_fma(rows[2 * i], group->weights[1][0], rows[2 * i + 1] * group->weights[1][1]);
        vf32 weight = vf32_fma(planes[0], group->weights[0][0], planes[1] * group->weights[0][1]);
        if (round > 0)
            weight = where(label != keys[0], weight);
        winner = vi32_select(weight > most, label, winner);
        second = vf32_max(second, vf32_min(weight, most));
        most = vf32_max(most, weight);
        left -= weight;
        if (!(vi32_mask_bits(left > most - CLOSE_WEIGHTS) & ~group->constant_lanes))
            break;
        /* Corners that are counted take the first one's label, which weighs nothing from now on. */
        vi32 next = keys[0];
        for (int i = 1; i < 8; i++) {
            keys[i] = vi32_select(keys[i] == label, keys[0], keys[i]);
            next = vi32_select(keys[i] != keys[0], keys[i], next);
        }
        label = next;
    }
    group->reference_lanes |=
        ~vi32_mask_bits(most - second > CLOSE_WEIGHTS) & ALL_LANES & ~group->constant_lanes;
    return winner;
}

SIMD_INLINE vi32 vote_in_group(const struct run *run, const char *from, struct group *group) {
    const struct interpolation *job = run->job;
    /* An axis that does not exist, or has one sample, has a step of 0. */
    const char *const rows[] = {from, from + run->steps[1], from + run->steps[0],
                                from + run->steps[0] + run->steps[1]};
    vi32 keys[8], words[4];
    if (run->steps[2] == 1) { /* A word holds both labels of a row. */
        gather_rows(rows, 4, group, 0, 4, 4, words);
        for (int i = 0; i < 8; i++)
            keys[i] = vi32_byte(words[i / 2], i % 2);
    } else {
        for (int i = 0; i < 8; i++)
            keys[i] = load_keys(job, rows[i / 2] + (i % 2 ? run->steps[2] : 0), group);
    }
    for (int axis = 0; axis < job->first_axis; axis++) {
        group->weights[axis][0] = splat(1);
        group->weights[axis][1] = splat(0);
    }
    return vote(keys, group);
}

/* NOLINTBEGIN(clang-analyzer-core.*): it does not see that the groups cover the run. */
/* Order 0 for points of more than 4 bytes. */
static void copy_points(const struct run *run, const struct group *groups) {
    const struct interpolation *job = run->job;
    int64_t channels = job->channels, size = channels * job->element_bytes;
    struct stop_poll poll = {run->call};
    for (int64_t i = 0; i < run->count && !should_stop_after(&poll, channels); i++) {
        const struct group *group = &groups[i / LANES];
        const char *from = run->samples + group->offsets[i % LANES];
        char *to = run->results + i * size;
        if (group->constant_lanes >> i % LANES & 1) {
            for (int64_t channel = 0; channel < channels; channel++)
                store_bits(to, channel, job->element_bytes, job->cval_bits);
        } else if (size == 8) {
            memcpy(to, from, 8);
        } else {
            memcpy(to, from, (size_t)size);
        }
    }
}
/* NOLINTEND(clang-analyzer-core.*) */

void ISA_NAME(pick_run)(const struct run *run) {
    const struct interpolation *job = run->job;
    struct group groups[GROUPS];
    int64_t reach = (job->channels - 1) * job->element_bytes, count = group_count(run);
    int64_t point_bytes = job->channels * job->element_bytes;
    bool votes = job->method == METHOD_VOTE;
    if (votes)
        locate(run, 1, groups);
    else
        locate(run, 0, groups);
    if (!votes && point_bytes > 4) {
        copy_points(run, groups);
        finish_with_reference(run, groups);
        return;
    }
    for (int axis = job->first_axis; votes && axis < 3; axis++)
        reach += run->steps[axis];
    for (int64_t g = 0; job->element_bytes < 4 && g < count; g++)
        keep_inside(run, &groups[g], reach);
    vi32 keys[GROUPS], cval = vi32_splat((int32_t)job->cval_bits);
    struct stop_poll poll = {run->call};
    for (int64_t channel = 0; channel < job->channels; channel++) {
        const char *from = run->samples + channel * job->element_bytes;
        for (int64_t g = 0; g < count; g++) {
            struct group *group = &groups[g];
            keys[g] = cval;
            prefetch_samples(run, group);
            PREFETCH(run->results, run->results_ahead + g * LANES * point_bytes, 1);
            if (group->constant_lanes != ALL_LANES)
                keys[g] =
                    vi32_select(mask_of(group->constant_lanes), cval,
                                votes ? vote_in_group(run, from, group) : load_words(from, group));
        }
        store_keys(run, groups, keys, channel);
        if (should_stop_after(&poll, run->count))
            return;
    }
    finish_with_reference(run, groups);
}
