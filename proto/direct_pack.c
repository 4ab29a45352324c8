#include <endian.h>
#include <string.h>

#include "proto/direct.h"

/* Each function takes where to write, and returns where it stopped. Past `limit` they write
 * nothing more, and there is room beyond it for what any one of them writes. */
enum { SLACK_BYTES = 32 };

static inline uint8_t *put_varint(uint8_t *next, const uint8_t *limit, uint64_t number) {
    if (next > limit)
        return next;
    for (; number >= 0x80; number >>= 7)
        *next++ = (uint8_t)(number | 0x80);
    *next++ = (uint8_t)number;
    return next;
}

static inline uint8_t *put_present(uint8_t *next, const uint8_t *limit, uint32_t field,
                                   uint64_t number) {
    return put_varint(put_varint(next, limit, WIRE_KEY(field, WIRE_VARINT)), limit, number);
}

static inline uint8_t *put_number(uint8_t *next, const uint8_t *limit, uint32_t field,
                                  uint64_t number) {
    return number ? put_present(next, limit, field, number) : next;
}

/* Leaves one byte for the length, and returns where the content starts. */
static inline uint8_t *open_field(uint8_t *next, const uint8_t *limit, uint32_t field) {
    return put_varint(put_varint(next, limit, WIRE_KEY(field, WIRE_BYTES)), limit, 0);
}

static inline uint8_t *close_field(uint8_t *start, uint8_t *next, const uint8_t *limit) {
    size_t length = (size_t)(next - start);
    if (next > limit)
        return next;
    if (length >= 0x80) /* Two bytes are enough within DIRECT_BYTES. */
        memmove(start + 1, start, length);
    return put_varint(start - 1, limit, length) + length;
}

static uint8_t *put_bytes(uint8_t *next, uint8_t *limit, const void *bytes, size_t length) {
    if (next > limit || length > (size_t)(limit - next))
        return limit + 1;
    memcpy(next, bytes, length);
    return next + length;
}

static uint8_t *put_present_text(uint8_t *next, uint8_t *limit, uint32_t field, const char *text) {
    size_t length = strlen(text);
    next = put_varint(put_varint(next, limit, WIRE_KEY(field, WIRE_BYTES)), limit, length);
    return put_bytes(next, limit, text, length);
}

static inline uint8_t *put_text(uint8_t *next, uint8_t *limit, uint32_t field, const char *text) {
    return text && *text ? put_present_text(next, limit, field, text) : next;
}

static uint8_t *put_int64s(uint8_t *next, uint8_t *limit, uint32_t field, const int64_t *numbers,
                           size_t count) {
    if (count == 0)
        return next;
    uint8_t *start = next = open_field(next, limit, field);
    for (size_t i = 0; i < count; i++)
        next = put_varint(next, limit, (uint64_t)numbers[i]);
    return close_field(start, next, limit);
}

static uint8_t *put_tensor(uint8_t *next, uint8_t *limit, uint32_t field,
                           const Gpud__Tensor *tensor) {
    if (!tensor)
        return next;
    uint8_t *start = open_field(next, limit, field);
    next = put_number(start, limit, 1, tensor->dtype);
    next = put_int64s(next, limit, 2, tensor->shape, tensor->n_shape);
    next = put_number(next, limit, 3, tensor->region);
    next = put_number(next, limit, 4, tensor->offset);
    return close_field(start, next, limit);
}

static uint8_t *put_attr_value(uint8_t *next, uint8_t *limit, const Gpud__Attr *attr) {
    uint64_t bits;
    switch (attr->value_case) {
    case GPUD__ATTR__VALUE_BOOLEAN:
        return put_present(next, limit, 2, attr->boolean != 0);
    case GPUD__ATTR__VALUE_INTEGER:
        return put_present(next, limit, 3, (uint64_t)attr->integer);
    case GPUD__ATTR__VALUE_REAL:
        memcpy(&bits, &attr->real, sizeof bits);
        bits = htole64(bits);
        return put_bytes(put_varint(next, limit, WIRE_KEY(4, WIRE_FIXED64)), limit, &bits, 8);
    case GPUD__ATTR__VALUE_CHOICE:
        return attr->choice ? put_present_text(next, limit, 5, attr->choice) : next;
    case GPUD__ATTR__VALUE_INTS:
        if (!attr->ints)
            return next;
        next = open_field(next, limit, 6);
        return close_field(
            next, put_int64s(next, limit, 1, attr->ints->values, attr->ints->n_values), limit);
    default:
        return next;
    }
}

static uint8_t *put_step(uint8_t *next, uint8_t *limit, const Gpud__Step *step) {
    next = put_text(next, limit, 1, step->op);
    next = put_number(next, limit, 2, step->version);
    if (step->n_inputs) {
        uint8_t *start = next = open_field(next, limit, 3);
        for (size_t i = 0; i < step->n_inputs; i++)
            next = put_varint(next, limit, step->inputs[i]);
        next = close_field(start, next, limit);
    }
    for (size_t i = 0; i < step->n_attrs; i++) {
        uint8_t *start = open_field(next, limit, 4);
        next = put_text(start, limit, 1, step->attrs[i]->name);
        next = close_field(start, put_attr_value(next, limit, step->attrs[i]), limit);
    }
    return next;
}

static uint8_t *put_run(uint8_t *next, uint8_t *limit, const Gpud__Run *run) {
    next = put_number(next, limit, 1, run->place);
    for (size_t i = 0; i < run->n_inputs; i++)
        next = put_tensor(next, limit, 2, run->inputs[i]);
    for (size_t i = 0; i < run->n_steps; i++) {
        uint8_t *start = open_field(next, limit, 3);
        next = close_field(start, put_step(start, limit, run->steps[i]), limit);
    }
    for (size_t i = 0; i < run->n_outputs; i++) {
        uint8_t *start = open_field(next, limit, 4);
        next = put_number(start, limit, 1, run->outputs[i]->value);
        next = close_field(start, put_tensor(next, limit, 2, run->outputs[i]->tensor), limit);
    }
    return next;
}

static uint8_t *put_outcome(uint8_t *next, uint8_t *limit, const Gpud__Outcome *outcome) {
    next = put_number(next, limit, 1, (uint64_t)(int64_t)outcome->status);
    next = put_text(next, limit, 2, outcome->message);
    next = put_number(next, limit, 3, outcome->device);
    next = put_text(next, limit, 4, outcome->device_name);
    next = put_number(next, limit, 5, outcome->reason);
    next = put_text(next, limit, 6, outcome->why);
    next = put_number(next, limit, 7, outcome->abandoned != 0);
    return put_number(next, limit, 8, outcome->refused_region);
}

size_t direct_pack(const Gpud__Envelope *message, uint8_t data[DIRECT_BYTES]) {
    uint8_t *limit = data + DIRECT_BYTES - SLACK_BYTES;
    uint8_t *start = open_field(put_number(data, limit, 1, message->id), limit, message->body_case);
    uint8_t *next = start;
    if (message->body_case == GPUD__ENVELOPE__BODY_RUN)
        next = put_run(start, limit, message->run);
    else if (message->body_case == GPUD__ENVELOPE__BODY_OUTCOME)
        next = put_outcome(start, limit, message->outcome);
    else if (message->body_case != GPUD__ENVELOPE__BODY_BATCH_END)
        return 0;
    next = close_field(start, next, limit);
    return next > limit ? 0 : (size_t)(next - data);
}
