/* Envelopes and schemas on the wire. */
#include "support/test.h"

#include "proto/convert.h"

static struct program memory;
static struct error error;

static void every_builtin_schema_survives_the_wire(void **state) {
    (void)state;
    const struct registry *registry = registry_get();
    for (size_t i = 0; i < registry->count; i++) {
        static uint8_t sent[MAX_MESSAGE_BYTES], again[MAX_MESSAGE_BYTES];
        program_init(&memory);
        size_t bytes =
            gpud__schema__pack(schema_to_wire(&memory, &registry->entries[i]->schema), sent);
        Gpud__Schema *wire = gpud__schema__unpack(NULL, bytes, sent);
        gpud_schema schema;
        assert_int_equal(schema_from_wire(&memory, wire, &schema, &error), GPUD_OK);
        assert_int_equal(gpud__schema__pack(schema_to_wire(&memory, &schema), again), bytes);
        assert_memory_equal(sent, again, bytes);
        gpud__schema__free_unpacked(wire, NULL);
        program_release(&memory);
    }
}

static void what_a_newer_daemon_adds_is_left_out(void **state) {
    (void)state;
    program_init(&memory);
    Gpud__Schema *wire = schema_to_wire(&memory, &registry_find("gelu")->schema);
    wire->flags |= 1 << 20;
    wire->attrs[0]->flags |= 1 << 20;
    wire->inputs[0]->n_dtypes = 2;
    wire->inputs[0]->dtypes = (uint32_t[]){GPUD_DTYPE(2, 128), GPUD_F32};
    gpud_schema schema;
    assert_int_equal(schema_from_wire(&memory, wire, &schema, &error), GPUD_OK);
    assert_true(schema.inputs[0].dtypes[0] == GPUD_F32 && schema.inputs[0].dtypes[1] == 0);
    assert_true(schema.attrs[0].flags == 0 && schema.flags == GPUD_OP_JOINABLE);
    program_release(&memory);
}

/* Every body is packed empty, which is enough to tell whether the right field was chosen. */
static void the_packer_writes_what_protobuf_c_writes_for_every_body(void **state) {
    (void)state;
    const ProtobufCMessageDescriptor *whole = &gpud__envelope__descriptor;
    for (unsigned i = 0; i < whole->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &whole->fields[i];
        _Alignas(8) char body[512];
        envelope message = GPUD__ENVELOPE__INIT;
        message.id = (uint64_t)i << 40;
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
            const ProtobufCMessageDescriptor *type = field->descriptor;
            assert_in_range(type->sizeof_message, 0, sizeof body);
            protobuf_c_message_init(type, body);
            message.body_case = field->id;
            message.hello = (Gpud__Hello *)body;
        } else {
            assert_string_equal(field->name, "id"); /* The packer would leave any other out. */
        }
        uint8_t want[64], got[64];
        struct packer packer;
        size_t length = gpud__envelope__pack(&message, want);
        assert_int_equal(packer_start(&packer, &message), length);
        packer_finish(&packer, got);
        assert_memory_equal(got, want, length);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_packer_writes_what_protobuf_c_writes_for_every_body),
        cmocka_unit_test(every_builtin_schema_survives_the_wire),
        cmocka_unit_test(what_a_newer_daemon_adds_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
