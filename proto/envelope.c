#include "proto/envelope.h"

#include <stdlib.h>

enum {
    USUAL_BYTES_PER_BYTE = 8,
    SMALL_BYTES = 112, /* Up to here, a message's memory is what malloc hands out fastest. */
    /* protobuf-c can be made to allocate 90 times its input, and to copy that over and over. */
    UNPACK_BYTES_PER_BYTE = 48,
    UNPACK_SPARE_BYTES = 8192
};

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
    return protobuf_c_message_get_packed_size(&packer->message.base);
}

void packer_finish(const struct packer *packer, uint8_t *data) {
    protobuf_c_message_pack(&packer->message.base, data);
}

/* A message lives in a few chunks, most often one, that are filled in turn and freed together. */
struct chunk {
    struct chunk *next;
    _Alignas(8) char data[];
};

struct unpacked {
    envelope message; /* First, so that it can be cast back. */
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

size_t envelope_bytes(const envelope *message) {
    return ((const struct unpacked *)message)->total_bytes;
}

void envelope_free(envelope *message) {
    struct unpacked *memory = (struct unpacked *)message;
    for (struct chunk *chunk = memory ? memory->chunks : NULL, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(memory);
}
