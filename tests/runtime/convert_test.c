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
        assert_true(packer_start(&packer, &message) >= length);
        assert_int_equal(packer_finish(&packer, got), length);
        assert_memory_equal(got, want, length);
    }
}

static void the_packer_reserves_enough_for_the_longest_values(void **state) {
    (void)state;
    enum { MOST = 600 };
    int64_t values[MOST];
    char text[MOST + 1] = "";
    for (size_t count = 1; count <= MOST; count++) {
        values[count - 1] = -1;
        text[count - 1] = 'x';
        Gpud__Ints ints = GPUD__INTS__INIT;
        ints.n_values = count;
        ints.values = values;
        Gpud__Attr list = GPUD__ATTR__INIT, choice = GPUD__ATTR__INIT;
        list.value_case = GPUD__ATTR__VALUE_INTS;
        list.ints = &ints;
        choice.value_case = GPUD__ATTR__VALUE_CHOICE;
        choice.name = choice.choice = text;
        Gpud__Step step = GPUD__STEP__INIT;
        step.attrs = (Gpud__Attr *[]){count % 2 ? &list : &choice, &choice};
        step.n_attrs = 1 + (count % 3 == 0);
        Gpud__Infer infer = GPUD__INFER__INIT;
        infer.step = &step;
        envelope message = ENVELOPE(UINT64_MAX, INFER, infer, &infer);
        size_t length = gpud__envelope__get_packed_size(&message);
        assert_in_range(packer_start(&(struct packer){0}, &message), length,
                        length > 4096 ? length : 4096);
    }
}

static void repeated_outcomes_keep_their_own_ids_and_members(void **state) {
    (void)state;
    static const uint64_t ids[] = {1, 300, 0, UINT64_MAX, 5, 1ull << 62, 7, 8};
    static char *const whys[] = {"one", "one", "one", "one", "two", "two", "", ""};
    enum { COUNT = sizeof ids / sizeof *ids };
    struct last_outcome last = {0};
    envelope *messages[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        Gpud__Outcome outcome = GPUD__OUTCOME__INIT;
        outcome.why = whys[i];
        uint8_t data[64];
        size_t length = gpud__envelope__pack(&ENVELOPE(ids[i], OUTCOME, outcome, &outcome), data);
        assert_int_equal(
            envelope_unpack_next(&last, data, length, false, &messages[i], &(struct error){0}),
            GPUD_OK);
        assert_int_equal(messages[i]->outcome->status, GPUD_OK);
        messages[i]->outcome->status = GPUD_FAILED;
    }
    envelope_free(last.message);
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(messages[i]->id, ids[i]);
        assert_string_equal(messages[i]->outcome->why, whys[i]);
        envelope_free(messages[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_packer_writes_what_protobuf_c_writes_for_every_body),
        cmocka_unit_test(the_packer_reserves_enough_for_the_longest_values),
        cmocka_unit_test(repeated_outcomes_keep_their_own_ids_and_members),
        cmocka_unit_test(every_builtin_schema_survives_the_wire),
        cmocka_unit_test(what_a_newer_daemon_adds_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
