/* The straight-line coder against protobuf-c. Messages are drawn from the descriptors, so a field
 * that is added to gpud.proto and not to the coder fails here. */
#include <stdlib.h>

#include "support/test.h"

#include "proto/direct.h"

enum { ROUNDS = 20000, MOST_BYTES = 1 << 16 };

struct bytes {
    size_t length;
    uint8_t data[MOST_BYTES];
};

static void add_varint(struct bytes *bytes, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        bytes->data[bytes->length++] = (uint8_t)(number | 0x80);
    bytes->data[bytes->length++] = (uint8_t)number;
}

static uint64_t random_number(void) {
    return random_bits() >> (random_int(0, 1) ? random_int(0, 63) : 60);
}

static void add_message(struct bytes *bytes, const ProtobufCMessageDescriptor *type);

static void add_field(struct bytes *bytes, const ProtobufCFieldDescriptor *field) {
    bool is_text = field->type == PROTOBUF_C_TYPE_STRING;
    if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
        add_varint(bytes, WIRE_KEY(field->id, WIRE_FIXED64));
        for (int i = 0; i < 8; i++)
            bytes->data[bytes->length++] = (uint8_t)random_bits();
        return;
    }
    if (!is_text && field->type != PROTOBUF_C_TYPE_MESSAGE &&
        field->label != PROTOBUF_C_LABEL_REPEATED) {
        add_varint(bytes, WIRE_KEY(field->id, WIRE_VARINT));
        add_varint(bytes, random_number());
        return;
    }
    struct bytes content;
    content.length = 0;
    int64_t count = random_int(0, random_int(0, 20) ? 4 : is_text ? 1100 : 40);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        add_message(&content, field->descriptor);
    for (int64_t i = 0; field->type != PROTOBUF_C_TYPE_MESSAGE && i < count; i++)
        add_varint(&content, is_text ? (uint64_t)random_int('a', 'z') : random_number());
    add_varint(bytes, WIRE_KEY(field->id, WIRE_BYTES));
    add_varint(bytes, content.length);
    assert_true(bytes->length + content.length < MOST_BYTES / 2);
    memcpy(bytes->data + bytes->length, content.data, content.length);
    bytes->length += content.length;
}

static void add_message(struct bytes *bytes, const ProtobufCMessageDescriptor *type) {
    int64_t chosen = random_int(0, type->n_fields);
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        bool is_list =
            field->label == PROTOBUF_C_LABEL_REPEATED && field->type == PROTOBUF_C_TYPE_MESSAGE;
        int64_t count = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? i == chosen
                        : is_list                                  ? random_int(0, 2)
                                                                   : random_int(0, 3) > 0;
        while (count-- > 0)
            add_field(bytes, field);
    }
}

static void draw_envelope(struct bytes *bytes) {
    static const char *const bodies[] = {"run", "run", "outcome", "batch_end"};
    bytes->length = 0;
    if (random_int(0, 3))
        add_field(bytes, &gpud__envelope__descriptor.fields[0]);
    add_field(bytes, protobuf_c_message_descriptor_get_field_by_name(&gpud__envelope__descriptor,
                                                                     RANDOM_PICK(bodies)));
}

static void assert_packs_as(const Gpud__Envelope *message, const uint8_t *data, size_t length) {
    static uint8_t packed[MOST_BYTES];
    assert_int_equal(gpud__envelope__pack(message, packed), length);
    assert_memory_equal(packed, data, length);
}

/* Buffers are as long as they must be and no longer, for the sanitizers. */
static bool unpacks_alike(const struct bytes *bytes, size_t room_bytes) {
    static uint8_t packed[MOST_BYTES];
    uint8_t *data = memcpy(malloc(bytes->length), bytes->data, bytes->length);
    char *room = malloc(room_bytes);
    Gpud__Envelope ours;
    bool is_taken = direct_unpack(data, bytes->length, &ours, room, room_bytes);
    if (is_taken) {
        Gpud__Envelope *theirs = gpud__envelope__unpack(NULL, bytes->length, data);
        assert_non_null(theirs);
        assert_packs_as(&ours, packed, gpud__envelope__pack(theirs, packed));
        gpud__envelope__free_unpacked(theirs, NULL);
    }
    free(room);
    free(data);
    return is_taken;
}

static void packing_gives_the_same_bytes_or_declines_what_is_long(void **state) {
    (void)state;
    random_seed(1);
    static struct bytes bytes;
    uint8_t *data = malloc(DIRECT_BYTES);
    for (int round = 0; round < ROUNDS; round++) {
        draw_envelope(&bytes);
        Gpud__Envelope *message = gpud__envelope__unpack(NULL, bytes.length, bytes.data);
        assert_non_null(message);
        size_t length = direct_pack(message, data);
        if (length)
            assert_packs_as(message, data, length);
        else
            assert_true(gpud__envelope__get_packed_size(message) > DIRECT_BYTES - 64);
        gpud__envelope__free_unpacked(message, NULL);
    }
    free(data);
}

static void unpacking_takes_every_ordinary_message_that_has_room(void **state) {
    (void)state;
    random_seed(2);
    static struct bytes bytes;
    for (int round = 0; round < ROUNDS; round++) {
        draw_envelope(&bytes);
        assert_true(unpacks_alike(&bytes, MOST_BYTES));
        unpacks_alike(&bytes, (size_t)random_int(1, 600));
    }
}

static void a_damaged_message_is_declined_or_read_alike(void **state) {
    (void)state;
    random_seed(3);
    static struct bytes bytes;
    int taken = 0;
    for (int round = 0; round < 5 * ROUNDS; round++) {
        draw_envelope(&bytes);
        for (int64_t edits = random_int(1, 3); edits > 0; edits--)
            bytes.data[random_int(0, (int64_t)bytes.length - 1)] ^= 1 << random_int(0, 7);
        if (random_int(0, 9) == 0)
            bytes.length = (size_t)random_int(1, (int64_t)bytes.length);
        taken += unpacks_alike(&bytes, 8192);
    }
    assert_in_range(taken, ROUNDS / 4, 4 * ROUNDS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packing_gives_the_same_bytes_or_declines_what_is_long),
        cmocka_unit_test(unpacking_takes_every_ordinary_message_that_has_room),
        cmocka_unit_test(a_damaged_message_is_declined_or_read_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
