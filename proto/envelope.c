#include "proto/envelope.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIELD_BYTES = 15, /* The longest tag, and the longest number or length. */
    LARGEST_BOUND = 4096,
    LONGEST_REPEAT = 1024,
    USUAL_BYTES_PER_BYTE = 8,
    SMALL_BYTES = 112, /* Up to here, a message's memory is what malloc hands out fastest. */
    /* protobuf-c can be made to allocate 90 times its input, and to copy that over and over. */
    UNPACK_BYTES_PER_BYTE = 48,
    UNPACK_SPARE_BYTES = 8192
};

static size_t message_bound(const ProtobufCMessage *message);

static size_t value_bound(const ProtobufCFieldDescriptor *field, const void *value) {
    if (!value)
        return FIELD_BYTES;
    return FIELD_BYTES +
           (field->type == PROTOBUF_C_TYPE_STRING ? strlen(value) : message_bound(value));
}

/* At least the packed size. It counts every number at its longest, and so is several times as quick
 * as protobuf-c's exact answer. */
static size_t message_bound(const ProtobufCMessage *message) {
    size_t field_count = message->descriptor->n_fields, bytes = field_count * FIELD_BYTES;
    if (message->n_unknown_fields)
        return protobuf_c_message_get_packed_size(message);
    for (size_t f = 0; f < field_count; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        bool is_number = field->type < PROTOBUF_C_TYPE_STRING;
        if (is_number && field->label != PROTOBUF_C_LABEL_REPEATED)
            continue;
        if (field->type == PROTOBUF_C_TYPE_BYTES)
            return protobuf_c_message_get_packed_size(message);
        const void *member = (const char *)message + field->offset;
        const void *quantifier = (const char *)message + field->quantifier_offset;
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) ||
                *(const uint32_t *)quantifier == field->id)
                bytes += value_bound(field, *(void *const *)member);
        } else if (is_number) {
            bytes += *(const size_t *)quantifier * FIELD_BYTES;
        } else {
            for (size_t i = 0; i < *(const size_t *)quantifier; i++)
                bytes += value_bound(field, (*(void *const *const *)member)[i]);
        }
    }
    return bytes;
}

size_t packer_start(struct packer *packer, const envelope *message) {
    const ProtobufCMessageDescriptor *whole = &gpud__envelope__descriptor;
    const ProtobufCFieldDescriptor *body =
        protobuf_c_message_descriptor_get_field(whole, message->body_case);
    packer->descriptor = *whole;
    packer->descriptor.fields = packer->fields;
    packer->descriptor.n_fields = body ? 2 : 1;
    packer->fields[0] = whole->fields[0]; /* The id. */
    if (body)
        packer->fields[1] = *body;
    packer->message = *message;
    packer->message.base.descriptor = &packer->descriptor;
    size_t bound = message_bound(&packer->message.base);
    return bound <= LARGEST_BOUND ? bound
                                  : protobuf_c_message_get_packed_size(&packer->message.base);
}

size_t packer_finish(const struct packer *packer, uint8_t *data) {
    return protobuf_c_message_pack(&packer->message.base, data);
}

/* A message lives in a few chunks, most often one, that are filled in turn and freed together. */
struct chunk {
    struct chunk *next;
    _Alignas(8) char data[];
};

struct unpacked {
    envelope message; /* First, so that it can be cast back. */
    atomic_uint references;
    struct unpacked *original; /* Of a repeated Outcome: it has the strings. */
    struct chunk *chunks;
    char *next_free;
    size_t free_bytes, total_bytes, budget;
    _Alignas(8) char data[];
};

static void *allocate_within_budget(void *context, size_t bytes) {
    struct unpacked *memory = context;
    if (bytes > memory->budget)
        return NULL;
    memory->budget -= bytes;
    bytes = (bytes + 7) & ~(size_t)7;
    if (bytes > memory->free_bytes) {
        size_t capacity = bytes > memory->total_bytes ? bytes : memory->total_bytes;
        struct chunk *chunk = malloc(sizeof *chunk + capacity);
        if (!chunk) {
            memory->total_bytes = 0;
            return NULL;
        }
        chunk->next = memory->chunks;
        memory->chunks = chunk;
        memory->next_free = chunk->data;
        memory->free_bytes = capacity;
        memory->total_bytes += capacity;
    }
    memory->free_bytes -= bytes;
    memory->next_free += bytes;
    return memory->next_free - bytes;
}

static void free_later(void *context, void *memory) {
    (void)context, (void)memory;
}

gpud_status envelope_unpack(const uint8_t *data, size_t length, bool is_trusted, envelope **message,
                            struct error *error) {
    size_t capacity = USUAL_BYTES_PER_BYTE * (length < SMALL_BYTES ? SMALL_BYTES : length);
    struct unpacked *memory = malloc(sizeof *memory + capacity);
    if (!memory)
        return fail_no_memory(error);
    *memory = (struct unpacked){
        .references = 1,
        .next_free = memory->data,
        .free_bytes = capacity,
        .total_bytes = sizeof *memory + capacity,
        .budget = is_trusted ? SIZE_MAX : UNPACK_BYTES_PER_BYTE * length + UNPACK_SPARE_BYTES};
    ProtobufCAllocator allocator = {allocate_within_budget, free_later, memory};
    const envelope *result = gpud__envelope__unpack(&allocator, length, data);
    if (result) {
        memory->message = *result;
        *message = &memory->message;
        return GPUD_OK;
    }
    bool lacked_memory = memory->total_bytes == 0;
    envelope_free(&memory->message);
    if (lacked_memory)
        return fail_no_memory(error);
    return fail(error, GPUD_INVALID, "a frame of %zu bytes is not a valid message", length);
}

/* Returns the byte after the number, or NULL if there is none of at most 63 bits. */
static const uint8_t *read_field(const uint8_t *next, const uint8_t *end, uint8_t tag,
                                 uint64_t *number) {
    if (!next || next == end || *next++ != tag)
        return NULL;
    *number = 0;
    for (int shift = 0; next < end && shift < 63; shift += 7) {
        *number |= (uint64_t)(*next & 0x7f) << shift;
        if (!(*next++ & 0x80))
            return next;
    }
    return NULL;
}

static gpud_status keep_outcome(struct last_outcome *last, const uint8_t *data, size_t length,
                                size_t body_bytes, struct error *error) {
    envelope *message;
    if (envelope_unpack(data, length, false, &message, error))
        return error->status;
    uint8_t *body = allocate_within_budget(message, body_bytes);
    envelope_free(last->message);
    *last = (struct last_outcome){
        message, body ? memcpy(body, data + length - body_bytes, body_bytes) : NULL, body_bytes};
    return GPUD_OK;
}

gpud_status envelope_unpack_next(struct last_outcome *last, const uint8_t *data, size_t length,
                                 bool is_trusted, envelope **message, struct error *error) {
    enum {
        ID_TAG = 1 << 3,
        OUTCOME_TAG = GPUD__ENVELOPE__BODY_OUTCOME << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED
    };
    const uint8_t *end = data + length;
    uint64_t id = 0, bytes = 0;
    const uint8_t *body = read_field(read_field(data, end, ID_TAG, &id), end, OUTCOME_TAG, &bytes);
    if (!body || bytes != (uint64_t)(end - body) || bytes > LONGEST_REPEAT)
        return envelope_unpack(data, length, is_trusted, message, error);

    bool repeats = last->body && last->body_bytes == bytes && memcmp(last->body, body, bytes) == 0;
    if (!repeats && keep_outcome(last, data, length, bytes, error))
        return error->status;
    size_t total_bytes = sizeof(struct unpacked) + sizeof(Gpud__Outcome);
    struct unpacked *copy = malloc(total_bytes);
    if (!copy)
        return fail_no_memory(error);
    *copy = (struct unpacked){*last->message, 1, (struct unpacked *)last->message,
                              .total_bytes = total_bytes};
    copy->original->references++;
    copy->message.id = id;
    copy->message.outcome = memcpy(copy->data, last->message->outcome, sizeof(Gpud__Outcome));
    *message = &copy->message;
    return GPUD_OK;
}

size_t envelope_bytes(const envelope *message) {
    return ((const struct unpacked *)message)->total_bytes;
}

void envelope_free(envelope *message) {
    struct unpacked *memory = (struct unpacked *)message;
    if (!memory || --memory->references > 0)
        return;
    envelope_free((envelope *)memory->original);
    for (struct chunk *chunk = memory->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(memory);
}
