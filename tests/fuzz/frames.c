#include "frames.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kernels/runtime/registry.h"
#include "support/test.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

enum { ARENA_BYTES = 4 << 20, LONGEST_TEXT = 600, MOST_DESCRIPTORS = 8 };

static size_t arena_used;

size_t frame_bytes(const uint8_t *data, size_t size) {
    uint32_t length;
    if (size < FRAME_HEADER_BYTES)
        return size;
    memcpy(&length, data, sizeof length);
    size_t bytes = FRAME_HEADER_BYTES + (size_t)le32toh(length);
    return bytes < size ? bytes : size;
}

bool send_with_descriptors(int socket, const uint8_t *data, size_t size, int descriptor,
                           size_t count) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
    } control = {0};
    struct msghdr header = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};
    count = count < MOST_DESCRIPTORS ? count : MOST_DESCRIPTORS;
    if (count) {
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(count * sizeof(int));
        control.header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    }
    for (size_t i = 0; i < count; i++)
        memcpy(control.bytes + CMSG_LEN(i * sizeof(int)), &descriptor, sizeof(int));
    return sendmsg(socket, &header, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)size;
}

static void *arena_alloc(void *unused, size_t bytes) {
    (void)unused;
    static _Alignas(16) char arena[ARENA_BYTES];
    bytes = (bytes + 15) / 16 * 16;
    fuzz_require(bytes <= ARENA_BYTES - arena_used);
    arena_used += bytes;
    return memset(arena + arena_used - bytes, 0, bytes);
}

static void arena_keep(void *unused, void *memory) {
    (void)unused, (void)memory;
}

static bool one_in(int64_t count) {
    return random_int(1, count) == 1;
}

static uint64_t mutated_number(uint64_t number) {
    static const gpud_dtype dtypes[] = {GPUD_BOOL, GPUD_U8,  GPUD_I16, GPUD_I32, GPUD_I64,
                                        GPUD_F16,  GPUD_F32, GPUD_F64, GPUD_C64, GPUD_C128,
                                        GPUD_I8,   GPUD_U16, GPUD_U32, GPUD_U64, GPUD_BF16};
    switch (random_int(0, 5)) {
    case 0:
        return number + (uint64_t)random_int(-4, 4);
    case 1:
        return (UINT64_C(1) << random_int(0, 63)) - (uint64_t)random_int(0, 1);
    case 2:
        return one_in(2) ? RANDOM_PICK(dtypes) : -(UINT64_C(1) << random_int(0, 63));
    case 3:
        LLVMFuzzerMutate((uint8_t *)&number, sizeof number, sizeof number);
        return number;
    default:
        return (uint64_t)random_int(0, 8);
    }
}

static const char *mutated_text(const char *text) {
    static const char *const words[] = {"status",  "status.json", "doctor", "doctor.json",
                                        "metrics", "drain",       "resume", "%s%n\n\x1b[2J\xff"};
    const struct registry *registry = registry_get();
    const gpud_schema *schema = &registry->entries[random_bits() % registry->count]->schema;
    if (one_in(4))
        return one_in(2) ? schema->name : RANDOM_PICK(words);
    if (one_in(2) && schema->attr_count) {
        const gpud_attr_schema *attr = &schema->attrs[random_bits() % schema->attr_count];
        return attr->choices && one_in(2) ? attr->choices[random_int(0, 1)] : attr->name;
    }
    char *copy = strncpy(arena_alloc(NULL, LONGEST_TEXT + 1), text ? text : "", LONGEST_TEXT);
    copy[LLVMFuzzerMutate((uint8_t *)copy, strlen(copy), LONGEST_TEXT)] = 0;
    return copy;
}

static size_t value_bytes(ProtobufCType type) {
    switch (type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_BOOL:
    case PROTOBUF_C_TYPE_ENUM:
        return 4;
    default:
        return 8;
    }
}

static void mutate_message(ProtobufCMessage *message);

static void mutate_value(const ProtobufCFieldDescriptor *field, void *value) {
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        *(const char **)value = mutated_text(*(const char **)value);
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        const ProtobufCMessageDescriptor *type = field->descriptor;
        ProtobufCMessage **message = value;
        if (!*message)
            type->message_init(*message = arena_alloc(NULL, type->sizeof_message));
        mutate_message(*message);
    } else if (field->type != PROTOBUF_C_TYPE_BYTES) {
        uint64_t number = 0;
        memcpy(&number, value, value_bytes(field->type));
        number = mutated_number(number);
        memcpy(value, &number, value_bytes(field->type));
    }
}

static void mutate_list(const ProtobufCFieldDescriptor *field, char **items, size_t *count) {
    size_t bytes = value_bytes(field->type), at = *count ? random_bits() % *count : 0;
    if (*count && !one_in(3)) {
        mutate_value(field, *items + at * bytes);
    } else if (*count && one_in(2)) {
        memmove(*items + at * bytes, *items + (at + 1) * bytes, (--*count - at) * bytes);
    } else if (*count) {
        size_t added = one_in(8) ? (size_t)random_int(2, 300) : 1;
        char *longer = memcpy(arena_alloc(NULL, (*count + added) * bytes), *items, *count * bytes);
        while (added--)
            memcpy(longer + (*count)++ * bytes, *items + at * bytes, bytes);
        *items = longer;
    } else {
        mutate_value(field, *items = arena_alloc(NULL, bytes));
        *count = 1;
    }
}

static void mutate_message(ProtobufCMessage *message) {
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type->n_fields == 0)
        return;
    const ProtobufCFieldDescriptor *field = &type->fields[random_bits() % type->n_fields];
    void *quantifier = (char *)message + field->quantifier_offset;
    void *value = (char *)message + field->offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        mutate_list(field, value, quantifier);
        return;
    }
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        uint32_t *chosen = quantifier;
        if (*chosen && !one_in(10)) {
            field = protobuf_c_message_descriptor_get_field(type, *chosen);
        } else {
            *chosen = field->id;
            memset(value, 0, value_bytes(field->type));
        }
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE && one_in(16)) {
        *(void **)value = NULL;
        return;
    }
    mutate_value(field, value);
}

/* Puts `bytes` at `at` in the place of `old_bytes`, if they fit. Returns the new size. */
static size_t splice(uint8_t *data, size_t size, size_t most, size_t at, size_t old_bytes,
                     const uint8_t *frame, size_t bytes) {
    if (size - old_bytes + bytes > most)
        return size;
    memmove(data + at + bytes, data + at + old_bytes, size - at - old_bytes);
    memcpy(data + at, frame, bytes);
    return size - old_bytes + bytes;
}

static size_t pick_frame(const uint8_t *data, size_t size) {
    size_t picked = 0;
    for (size_t at = 0, count = 1; at < size; at += frame_bytes(data + at, size - at), count++)
        picked = one_in((int64_t)count) ? at : picked;
    return picked;
}

/* Returns the new length, and packs the message only if that fits. */
static size_t mutate_field(envelope *message, uint8_t *body, size_t capacity) {
    if (one_in(12))
        message->id++;
    else
        mutate_message(&message->base);
    size_t length = gpud__envelope__get_packed_size(message);
    return length > capacity ? length : gpud__envelope__pack(message, body);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    random_seed(seed);
    arena_used = 0;
    size_t at = pick_frame(data, size), old_bytes = frame_bytes(data + at, size - at);
    if (old_bytes <= FRAME_HEADER_BYTES || one_in(12))
        return LLVMFuzzerMutate(data, size, most);
    if (one_in(16))
        return splice(data, size, most, at, old_bytes, data, 0);

    uint8_t *frame = memcpy(arena_alloc(NULL, FRAME_HEADER_BYTES + most), data + at, old_bytes);
    uint8_t *body = frame + FRAME_HEADER_BYTES;
    size_t length = old_bytes - FRAME_HEADER_BYTES;
    envelope *message =
        gpud__envelope__unpack(&(ProtobufCAllocator){arena_alloc, arena_keep}, length, body);
    length = message && !one_in(5) ? mutate_field(message, body, most)
                                   : LLVMFuzzerMutate(body, length, most);
    uint32_t header[] = {htole32((uint32_t)length),
                         htole32(message && message->body_case == GPUD__ENVELOPE__BODY_ADD_REGION)};
    memcpy(frame, header, sizeof header);
    if (one_in(6)) { /* The old frame stays, and the new one follows any. */
        at = pick_frame(data, size);
        at += frame_bytes(data + at, size - at);
        old_bytes = 0;
    }
    return splice(data, size, most, at, old_bytes, frame, FRAME_HEADER_BYTES + length);
}
