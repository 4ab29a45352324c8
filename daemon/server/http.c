#include "daemon/server/http.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "daemon/server/report.h"
#include "daemon/server/systemd.h"

/* A scraper that stalls keeps its place only until so many others have come. */
enum { MAX_VISITORS = 16, HEAD_BYTES = 8192, BACKLOG = 64 };

struct visitor {
    uv_tcp_t stream; /* First, so that its callbacks can cast back. */
    uv_write_t write;
    enum { ABSENT, PRESENT, LEAVING } state;
    uint64_t number;
    char *metrics;
    size_t length;
    char head[HEAD_BYTES]; /* The request's, and then the response's. */
};

static uv_tcp_t server;
static bool is_serving, is_awaited;
static struct visitor *visitors;

static void admit(void);

static void on_closed(uv_handle_t *handle) {
    struct visitor *visitor = (struct visitor *)handle;
    free(visitor->metrics);
    visitor->metrics = NULL;
    visitor->state = ABSENT;
    if (is_awaited && is_serving)
        admit();
}

static void see_off(struct visitor *visitor) {
    if (visitor->state != PRESENT)
        return;
    visitor->state = LEAVING;
    uv_close((uv_handle_t *)visitor, on_closed);
}

static void on_written(uv_write_t *write, int status) {
    (void)status;
    see_off((struct visitor *)write->handle);
}

static bool asks_for_metrics(const char *path) {
    size_t length = strcspn(path, " ?\r\n");
    return length == strlen("/metrics") && strncmp(path, "/metrics", length) == 0;
}

static void respond(struct visitor *visitor, bool is_whole) {
    const char *request = visitor->head, *status = "200 OK";
    bool is_head = strncmp(request, "HEAD ", 5) == 0;
    struct error ignored;
    if (!is_whole)
        status = "431 Request Header Fields Too Large";
    else if (!is_head && strncmp(request, "GET ", 4) != 0)
        status = "405 Method Not Allowed";
    else if (!asks_for_metrics(strchr(request, ' ') + 1))
        status = "404 Not Found";
    else if (!(visitor->metrics = report_on("metrics", &ignored)))
        status = "503 Service Unavailable";
    char *body = visitor->metrics ? visitor->metrics : "gpud answers GET /metrics\n";
    int head_bytes = snprintf(visitor->head, sizeof visitor->head,
                              "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; "
                              "charset=utf-8\r\nContent-Length: %zu\r\nAllow: GET, HEAD\r\n"
                              "Connection: close\r\n\r\n",
                              status, strlen(body));
    uv_buf_t parts[] = {{visitor->head, (size_t)head_bytes}, {body, strlen(body)}};
    uv_read_stop((uv_stream_t *)visitor);
    if (uv_write(&visitor->write, (uv_stream_t *)visitor, parts, is_head ? 1 : 2, on_written) != 0)
        see_off(visitor);
}

static void offer_room(uv_handle_t *handle, size_t wanted, uv_buf_t *room) {
    (void)wanted;
    struct visitor *visitor = (struct visitor *)handle;
    *room = (uv_buf_t){visitor->head + visitor->length, HEAD_BYTES - 1 - visitor->length};
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *room) {
    (void)room;
    struct visitor *visitor = (struct visitor *)stream;
    if (count < 0) {
        see_off(visitor);
        return;
    }
    visitor->length += (size_t)count;
    visitor->head[visitor->length] = '\0';
    bool is_whole = strstr(visitor->head, "\n\r\n") || strstr(visitor->head, "\n\n");
    if (is_whole || visitor->length == HEAD_BYTES - 1)
        respond(visitor, is_whole);
}

/* libuv holds the connection, and accepts no other, until this finds a place for it. */
static void admit(void) {
    static uint64_t last_number;
    struct visitor *place = visitors;
    for (struct visitor *other = visitors; other < visitors + MAX_VISITORS; other++) {
        if (place->state != ABSENT && (other->state == ABSENT || other->number < place->number))
            place = other;
    }
    is_awaited = place->state != ABSENT;
    if (is_awaited) {
        see_off(place);
        return;
    }
    uv_tcp_init(server.loop, &place->stream);
    place->state = PRESENT;
    place->number = ++last_number;
    place->length = 0;
    if (uv_accept((uv_stream_t *)&server, (uv_stream_t *)place) != 0 ||
        uv_read_start((uv_stream_t *)place, offer_room, on_read) != 0)
        see_off(place);
}

static void on_connection(uv_stream_t *unused, int status) {
    (void)unused;
    if (status == 0)
        admit();
}

/* No name is looked up: that could block, and could give an address that was not meant. */
static bool parse_address(const char *text, struct sockaddr_storage *address) {
    const char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return false;
    long port = strtol(colon + 1, NULL, 10);
    bool is_ip6 = text[0] == '[' && colon[-1] == ']';
    char host[sizeof options.metrics_address];
    text_format(host, sizeof host, "%.*s", (int)(colon - text) - 2 * is_ip6, text + is_ip6);
    if (port > UINT16_MAX)
        return false;
    if (is_ip6)
        return uv_ip6_addr(host, (int)port, (struct sockaddr_in6 *)address) == 0;
    const char *ip = !host[0] ? "0.0.0.0" : strcmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    return uv_ip4_addr(ip, (int)port, (struct sockaddr_in *)address) == 0;
}

static void log_address(void) {
    struct sockaddr_storage address;
    int size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (uv_tcp_getsockname(&server, (struct sockaddr *)&address, &size) == 0 &&
        getnameinfo((struct sockaddr *)&address, (socklen_t)size, host, sizeof host, port,
                    sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) == 0) {
        bool is_ip6 = address.ss_family == AF_INET6;
        log_line("metrics are at http://%s%s%s:%s/metrics", is_ip6 ? "[" : "", host,
                 is_ip6 ? "]" : "", port);
    }
}

gpud_status http_start(uv_loop_t *loop, struct error *error) {
    const char *wanted = options.metrics_address;
    int given = systemd_socket(true);
    struct sockaddr_storage address;
    if (given < 0 && !*wanted)
        return GPUD_OK;
    if (given < 0 && !parse_address(wanted, &address))
        return fail(error, GPUD_INVALID,
                    "GPUD_METRICS_ADDRESS is \"%s\"; it must be an IP address and a port, such as "
                    "127.0.0.1:9450, or :9450 for every IPv4 address",
                    wanted);
    if (!(visitors = calloc(MAX_VISITORS, sizeof *visitors)))
        return fail_no_memory(error);
    uv_tcp_init(loop, &server);
    is_serving = true;
    int result = given >= 0 ? uv_tcp_open(&server, given)
                            : uv_tcp_bind(&server, (struct sockaddr *)&address, 0);
    if (result == 0)
        result = uv_listen((uv_stream_t *)&server, BACKLOG, on_connection);
    if (result == UV_EAFNOSUPPORT)
        return fail(
            error, GPUD_INVALID,
            "GPUD_METRICS_ADDRESS is \"%s\", but the daemon may not use that network; under "
            "systemd, enable gpud-metrics.socket instead",
            wanted);
    if (result != 0)
        return fail(error, GPUD_FAILED, "cannot serve metrics on %s%s: %s",
                    given >= 0 ? "systemd's socket" : "GPUD_METRICS_ADDRESS ",
                    given >= 0 ? "" : wanted, uv_strerror(result));
    log_address();
    return GPUD_OK;
}

void http_stop(void) {
    if (!is_serving)
        return;
    is_serving = false;
    uv_close((uv_handle_t *)&server, NULL);
    for (size_t i = 0; i < MAX_VISITORS; i++)
        see_off(&visitors[i]);
}
