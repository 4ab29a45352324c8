#include "proto/channel.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/resource_limit.h"

enum {
    HEADER_BYTES = 8,
    LEAST_BUFFER = 4096,
    READ_BYTES = 16384, /* A full batch of small requests. */
    KEPT_BUFFER = 2 * MAX_MESSAGE_BYTES,
};

struct attachment {
    struct list link;
    uint64_t position; /* Of its frame's first byte. */
    int descriptor;
    bool is_borrowed;
};

void channel_open(struct channel *channel, int socket) {
    *channel = (struct channel){socket};
    list_init(&channel->attachments);
}

static void drop_first_attachment(struct channel *channel) {
    struct attachment *first = LIST_ITEM(list_pop(&channel->attachments), struct attachment, link);
    if (!first->is_borrowed)
        close(first->descriptor);
    free(first);
}

void channel_close(struct channel *channel) {
    while (!list_is_empty(&channel->attachments))
        drop_first_attachment(channel);
    while (channel->received_count)
        close(channel->received[--channel->received_count]);
    envelope_free(channel->last_outcome.message);
    free(channel->in.data);
    free(channel->out.data);
    if (channel->socket >= 0)
        close(channel->socket);
    channel_open(channel, -1);
}

/* Makes space for `count` more bytes at the end. Doubling keeps the moves linear overall. */
static bool reserve(struct bytes *bytes, size_t count) {
    size_t used = bytes->end - bytes->start;
    if (used == 0)
        bytes->start = bytes->end = 0;
    if (bytes->capacity - bytes->end >= count)
        return true;
    size_t capacity = 2 * used + count < LEAST_BUFFER ? LEAST_BUFFER : 2 * used + count;
    if (capacity > bytes->capacity) {
        uint8_t *data = realloc(bytes->data, capacity);
        if (!data)
            return false;
        bytes->data = data;
        bytes->capacity = capacity;
    }
    memmove(bytes->data, bytes->data + bytes->start, used);
    bytes->start = 0;
    bytes->end = used;
    return true;
}

static int duplicate(int descriptor) {
    return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static gpud_status attach(struct channel *channel, int descriptor, struct error *error) {
    struct attachment *attachment = malloc(sizeof *attachment);
    if (!attachment)
        return fail_no_memory(error);
    attachment->position = channel->queued;
    attachment->is_borrowed = channel->borrows;
    attachment->descriptor = channel->borrows ? descriptor : duplicate(descriptor);
    if (attachment->descriptor < 0) {
        fail(error, GPUD_NO_MEMORY, "cannot pass on a descriptor: %s%s", strerror(errno),
             limit_note(errno));
        free(attachment);
        return GPUD_NO_MEMORY;
    }
    list_append(&channel->attachments, &attachment->link);
    return GPUD_OK;
}

bool channel_stop_borrowing(struct channel *channel, int descriptor) {
    LIST_FOR_EACH (link, &channel->attachments) {
        struct attachment *attachment = LIST_ITEM(link, struct attachment, link);
        if (!attachment->is_borrowed || attachment->descriptor != descriptor)
            continue;
        attachment->descriptor = duplicate(descriptor);
        if (attachment->descriptor < 0)
            return false;
        attachment->is_borrowed = false;
    }
    return true;
}

gpud_status channel_queue(struct channel *channel, const envelope *message, int descriptor,
                          struct error *error) {
    struct packer packer;
    size_t length = packer_start(&packer, message);
    if (length > MAX_MESSAGE_BYTES)
        return fail(error, GPUD_TOO_LARGE, "the message has %zu bytes; the most is %d", length,
                    MAX_MESSAGE_BYTES);
    if (!reserve(&channel->out, HEADER_BYTES + length))
        return fail_no_memory(error);
    if (descriptor >= 0 && attach(channel, descriptor, error))
        return error->status;

    uint8_t *frame = channel->out.data + channel->out.end;
    length = packer_finish(&packer, frame + HEADER_BYTES);
    uint32_t header[] = {htole32((uint32_t)length), htole32(descriptor >= 0)};
    memcpy(frame, header, sizeof header);
    channel->out.end += HEADER_BYTES + length;
    channel->queued += HEADER_BYTES + length;
    return GPUD_OK;
}

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MAX_EARLY_DESCRIPTORS * sizeof(int))];
};

/* Sends up to the next frame that has a descriptor, so that each goes with its own first byte. */
static ssize_t send_some(struct channel *channel) {
    struct iovec data = {channel->out.data + channel->out.start, channel_backlog(channel)};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    union control control = {0};
    LIST_FOR_EACH (link, &channel->attachments) {
        const struct attachment *attachment = LIST_ITEM(link, struct attachment, link);
        if (attachment->position != channel->sent) {
            data.iov_len = attachment->position - channel->sent;
            break;
        }
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(sizeof(int));
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &attachment->descriptor, sizeof(int));
    }
    ssize_t count = sendmsg(channel->socket, &header, MSG_NOSIGNAL);
    if (count > 0 && header.msg_control)
        drop_first_attachment(channel);
    return count;
}

gpud_status channel_flush(struct channel *channel, struct error *error) {
    while (channel_backlog(channel)) {
        ssize_t count = send_some(channel);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return errno == EAGAIN
                       ? GPUD_OK
                       : fail(error, GPUD_UNAVAILABLE, "%s%s", strerror(errno), limit_note(errno));
        channel->out.start += (size_t)count;
        channel->sent += (uint64_t)count;
    }
    if (channel->out.capacity > KEPT_BUFFER) {
        free(channel->out.data);
        channel->out = (struct bytes){0};
    }
    return GPUD_OK;
}

/* A peer could pass its own end of the connection, which would then never be seen to close. */
static bool holds_a_socket(const struct channel *channel, size_t first) {
    for (size_t i = first; i < channel->received_count; i++) {
        if (!getsockopt(channel->received[i], SOL_SOCKET, SO_TYPE, &(int){0},
                        &(socklen_t){sizeof(int)}))
            return true;
    }
    return false;
}

_Static_assert(sizeof(union control) == CMSG_LEN(MAX_EARLY_DESCRIPTORS * sizeof(int)),
               "one read brings no more descriptors than a channel can keep");

/* None is closed here, since closing may block. */
static bool keep_descriptors(struct channel *channel, struct msghdr *header) {
    for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        size_t bytes = part->cmsg_len - CMSG_LEN(0);
        memcpy(channel->received + channel->received_count, CMSG_DATA(part), bytes);
        channel->received_count += bytes / sizeof(int);
    }
    return !(header->msg_flags & MSG_CTRUNC) && channel->received_count <= MAX_EARLY_DESCRIPTORS;
}

gpud_status channel_fill(struct channel *channel, struct error *error) {
    struct bytes *in = &channel->in;
    if (!reserve(in, READ_BYTES))
        return fail_no_memory(error);
    struct iovec data = {in->data + in->end, in->capacity - in->end};
    union control control;
    struct msghdr header = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t count;
    do {
        count = recvmsg(channel->socket, &header, MSG_CMSG_CLOEXEC);
    } while (count < 0 && errno == EINTR);

    if (count < 0)
        return errno == EAGAIN ? GPUD_OK : fail(error, GPUD_UNAVAILABLE, "%s", strerror(errno));
    size_t earlier = channel->received_count;
    bool all_kept = keep_descriptors(channel, &header);
    /* The kernel stops short of filling the buffer only if it cannot open another descriptor. */
    if (!all_kept && channel->received_count < MAX_EARLY_DESCRIPTORS)
        return fail(error, GPUD_NO_MEMORY, "cannot take a descriptor: %s", strerror(EMFILE));
    if (!all_kept)
        return fail(error, GPUD_INVALID, "more descriptors came than could be taken");
    if (holds_a_socket(channel, earlier))
        return fail(error, GPUD_INVALID, "a socket was passed; only a memfd may be");
    if (count == 0)
        return fail(error, GPUD_UNAVAILABLE, "the connection was closed");
    in->end += (size_t)count;
    return GPUD_OK;
}

gpud_status channel_next(struct channel *channel, envelope **message, int *descriptor,
                         struct error *error) {
    *message = NULL;
    *descriptor = -1;
    struct bytes *in = &channel->in;
    uint32_t header[2];
    if (in->end - in->start < HEADER_BYTES)
        return GPUD_OK;
    memcpy(header, in->data + in->start, sizeof header);
    size_t length = le32toh(header[0]), descriptors = le32toh(header[1]);
    if (length > MAX_MESSAGE_BYTES)
        return fail(error, GPUD_INVALID, "a frame claims %zu bytes; the most is %d", length,
                    MAX_MESSAGE_BYTES);
    if (descriptors > 1 || descriptors > channel->received_count)
        return fail(error, GPUD_INVALID,
                    "a frame claims %zu descriptors and %zu came; the most is 1", descriptors,
                    channel->received_count);
    if (in->end - in->start < HEADER_BYTES + length)
        return GPUD_OK;

    if (envelope_unpack_next(&channel->last_outcome, in->data + in->start + HEADER_BYTES, length,
                             channel->is_trusted, message, error))
        return error->status;
    in->start += HEADER_BYTES + length;
    if (descriptors) {
        *descriptor = channel->received[0];
        memmove(channel->received, channel->received + 1, --channel->received_count * sizeof(int));
    }
    return GPUD_OK;
}
