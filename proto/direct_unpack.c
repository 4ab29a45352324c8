/* Fields are taken only in the order of their numbers, which is how every encoder writes them. So
 * whatever is unknown, doubled or out of order is left over at the end, and the message is
 * declined.
 */
#include <endian.h>
#include <string.h>

#include "proto/direct.h"

struct reader {
    const uint8_t *next, *end; /* Within the innermost field. */
    char *room, *room_end;
    bool has_declined;
};

static void *decline(struct reader *reader) {
    reader->has_declined = true;
    reader->next = reader->end;
    return NULL;
}

static inline void *allocate(struct reader *reader, size_t bytes) {
    bytes = (bytes + 7) & ~(size_t)7;
    if (bytes > (size_t)(reader->room_end - reader->room))
        return decline(reader);
    reader->room += bytes;
    return reader->room - bytes;
}

static inline uint64_t take_varint(struct reader *reader) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && reader->next < reader->end; shift += 7) {
        uint8_t byte = *reader->next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80 && (shift < 63 || byte <= 1))
            return number;
        if (byte < 0x80)
            break;
    }
    decline(reader);
    return 0;
}

/* For keys of one byte. */
static inline bool take_key(struct reader *reader, uint32_t field, enum wire_type type) {
    bool is_next = reader->next < reader->end && *reader->next == WIRE_KEY(field, type);
    reader->next += is_next;
    return is_next;
}

static inline uint64_t take_number(struct reader *reader, uint32_t field) {
    return take_key(reader, field, WIRE_VARINT) ? take_varint(reader) : 0;
}

/* Lengths that are padded with zeros are among the unusual. */
static inline size_t take_length(struct reader *reader) {
    const uint8_t *start = reader->next;
    uint64_t length = take_varint(reader);
    if (reader->next - start <= 2 && length <= (size_t)(reader->end - reader->next))
        return length;
    decline(reader);
    return 0;
}

/* Narrows the reader to a field's content, and returns what leave() needs. */
static inline const uint8_t *enter(struct reader *reader) {
    size_t length = take_length(reader);
    const uint8_t *outer_end = reader->end;
    reader->end = reader->next + length;
    return outer_end;
}

static inline void leave(struct reader *reader, const uint8_t *outer_end) {
    if (reader->next != reader->end)
        decline(reader);
    reader->end = outer_end;
}

static char *take_string(struct reader *reader) {
    size_t length = take_length(reader);
    char *text = allocate(reader, length + 1);
    if (text) {
        memcpy(text, reader->next, length);
        text[length] = '\0';
        reader->next += length;
    }
    return text;
}

static inline void take_text(struct reader *reader, uint32_t field, char **text) {
    if (take_key(reader, field, WIRE_BYTES))
        *text = take_string(reader);
}

/* Each number takes at least a byte, which bounds the memory. */
static void *take_packed(struct reader *reader, uint32_t field, size_t item_bytes, size_t *count) {
    if (!take_key(reader, field, WIRE_BYTES))
        return NULL;
    const uint8_t *outer_end = enter(reader);
    char *start = reader->room;
    void *items = allocate(reader, (size_t)(reader->end - reader->next) * item_bytes);
    while (items && reader->next < reader->end) {
        if (item_bytes == sizeof(int64_t))
            ((int64_t *)items)[(*count)++] = (int64_t)take_varint(reader);
        else
            ((uint32_t *)items)[(*count)++] = (uint32_t)take_varint(reader);
    }
    reader->room = start;
    allocate(reader, *count * item_bytes);
    leave(reader, outer_end);
    return items;
}

typedef void *content_reader(struct reader *reader);

static inline void *take_message(struct reader *reader, content_reader *read) {
    const uint8_t *outer_end = enter(reader);
    void *message = read(reader);
    leave(reader, outer_end);
    return message;
}

static inline void *take_messages(struct reader *reader, uint32_t field, content_reader *read,
                                  size_t *count) {
    void *found[16];
    size_t taken = 0;
    while (taken < sizeof found / sizeof *found && take_key(reader, field, WIRE_BYTES))
        found[taken++] = take_message(reader, read);
    void **messages = taken ? allocate(reader, taken * sizeof *found) : NULL;
    for (size_t i = 0; messages && i < taken; i++)
        messages[i] = found[i];
    *count = taken;
    return messages;
}

/* Declares `name` as a new message, or returns if there is no room for it. */
/* NOLINTBEGIN(bugprone-macro-parentheses): types and names cannot have them. */
#define NEW_MESSAGE(type, name, initial)         \
    type *name = allocate(reader, sizeof *name); \
    if (!name)                                   \
        return NULL;                             \
    *name = (type)initial
/* NOLINTEND(bugprone-macro-parentheses) */

static void *read_tensor(struct reader *reader) {
    NEW_MESSAGE(Gpud__Tensor, tensor, GPUD__TENSOR__INIT);
    tensor->dtype = (uint32_t)take_number(reader, 1);
    tensor->shape = take_packed(reader, 2, sizeof *tensor->shape, &tensor->n_shape);
    tensor->region = take_number(reader, 3);
    tensor->offset = take_number(reader, 4);
    return tensor;
}

static void *read_ints(struct reader *reader) {
    NEW_MESSAGE(Gpud__Ints, ints, GPUD__INTS__INIT);
    ints->values = take_packed(reader, 1, sizeof *ints->values, &ints->n_values);
    return ints;
}

static double take_double(struct reader *reader) {
    uint64_t bits;
    double real = 0;
    if (reader->end - reader->next < (ptrdiff_t)sizeof bits) {
        decline(reader);
        return real;
    }
    memcpy(&bits, reader->next, sizeof bits);
    reader->next += sizeof bits;
    bits = le64toh(bits);
    memcpy(&real, &bits, sizeof real);
    return real;
}

static void *read_attr(struct reader *reader) {
    NEW_MESSAGE(Gpud__Attr, attr, GPUD__ATTR__INIT);
    take_text(reader, 1, &attr->name);
    if (take_key(reader, 2, WIRE_VARINT)) {
        attr->value_case = GPUD__ATTR__VALUE_BOOLEAN;
        attr->boolean = take_varint(reader) != 0;
    } else if (take_key(reader, 3, WIRE_VARINT)) {
        attr->value_case = GPUD__ATTR__VALUE_INTEGER;
        attr->integer = (int64_t)take_varint(reader);
    } else if (take_key(reader, 4, WIRE_FIXED64)) {
        attr->value_case = GPUD__ATTR__VALUE_REAL;
        attr->real = take_double(reader);
    } else if (take_key(reader, 5, WIRE_BYTES)) {
        attr->value_case = GPUD__ATTR__VALUE_CHOICE;
        attr->choice = take_string(reader);
    } else if (take_key(reader, 6, WIRE_BYTES)) {
        attr->value_case = GPUD__ATTR__VALUE_INTS;
        attr->ints = take_message(reader, read_ints);
    }
    return attr;
}

static void *read_step(struct reader *reader) {
    NEW_MESSAGE(Gpud__Step, step, GPUD__STEP__INIT);
    take_text(reader, 1, &step->op);
    step->version = (uint32_t)take_number(reader, 2);
    step->inputs = take_packed(reader, 3, sizeof *step->inputs, &step->n_inputs);
    step->attrs = take_messages(reader, 4, read_attr, &step->n_attrs);
    return step;
}

static void *read_output(struct reader *reader) {
    NEW_MESSAGE(Gpud__Output, output, GPUD__OUTPUT__INIT);
    output->value = (uint32_t)take_number(reader, 1);
    if (take_key(reader, 2, WIRE_BYTES))
        output->tensor = take_message(reader, read_tensor);
    return output;
}

static void *read_run(struct reader *reader) {
    NEW_MESSAGE(Gpud__Run, run, GPUD__RUN__INIT);
    run->place = (uint32_t)take_number(reader, 1);
    run->inputs = take_messages(reader, 2, read_tensor, &run->n_inputs);
    run->steps = take_messages(reader, 3, read_step, &run->n_steps);
    run->outputs = take_messages(reader, 4, read_output, &run->n_outputs);
    return run;
}

static void *read_outcome(struct reader *reader) {
    NEW_MESSAGE(Gpud__Outcome, outcome, GPUD__OUTCOME__INIT);
    outcome->status = (int32_t)take_number(reader, 1);
    take_text(reader, 2, &outcome->message);
    outcome->device = (uint32_t)take_number(reader, 3);
    take_text(reader, 4, &outcome->device_name);
    outcome->reason = (uint32_t)take_number(reader, 5);
    take_text(reader, 6, &outcome->why);
    outcome->abandoned = take_number(reader, 7) != 0;
    outcome->refused_region = take_number(reader, 8);
    return outcome;
}

static void *read_empty(struct reader *reader) {
    NEW_MESSAGE(Gpud__Empty, empty, GPUD__EMPTY__INIT);
    return empty;
}

bool direct_unpack(const uint8_t *data, size_t length, Gpud__Envelope *message, char *room,
                   size_t room_bytes) {
    struct reader reader = {data, data + length, room, room + room_bytes};
    *message = (Gpud__Envelope)GPUD__ENVELOPE__INIT;
    message->id = take_number(&reader, 1);
    if (take_key(&reader, GPUD__ENVELOPE__BODY_RUN, WIRE_BYTES)) {
        message->body_case = GPUD__ENVELOPE__BODY_RUN;
        message->run = take_message(&reader, read_run);
    } else if (take_key(&reader, GPUD__ENVELOPE__BODY_OUTCOME, WIRE_BYTES)) {
        message->body_case = GPUD__ENVELOPE__BODY_OUTCOME;
        message->outcome = take_message(&reader, read_outcome);
    } else if (reader.end - reader.next == 3 &&
               take_varint(&reader) == WIRE_KEY(GPUD__ENVELOPE__BODY_BATCH_END, WIRE_BYTES)) {
        message->body_case = GPUD__ENVELOPE__BODY_BATCH_END;
        message->batch_end = take_message(&reader, read_empty);
    } else {
        return false;
    }
    return !reader.has_declined && reader.next == reader.end;
}
