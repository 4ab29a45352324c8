#include "daemon/server/http.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "daemon/server/report.h"
#include "daemon/server/systemd.h"

/* A scraper that stalls keeps its slot only until so many others have come. */
enum { MAX_SCRAPERS = 16, HEAD_BYTES = 8192, BACKLOG = 64 };

struct scraper {
    uv_tcp_t stream; /* First, so that its callbacks can cast back. */
    uv_write_t write;
    enum { FREE, OPEN, CLOSING } state;
    uint64_t number;
    char *metrics;
    size_t length;
    char head[HEAD_BYTES]; /* The request's, and then the response's. */
};

static uv_tcp_t server;
static bool is_serving, has_pending_accept;
static struct scraper *scrapers;

static void admit(void);

static void on_closed(uv_handle_t *handle) {
    struct scraper *scraper = (struct scraper *)handle;
    free(scraper->metrics);
    scraper->metrics = NULL;
    scraper->state = FREE;
    if (has_pending_accept && is_serving)
        admit();
}

static void close_scraper(struct scraper *scraper) {
    if (scraper->state != OPEN)
        return;
    scraper->state = CLOSING;
    uv_close((uv_handle_t *)scraper, on_closed);
}

static void on_written(uv_write_t *write, int status) {
    (void)status;
    close_scraper((struct scraper *)write->handle);
}

static bool asks_for_metrics(const char *path) {
    size_t length = strcspn(path, " ?\r\n");
    return length == strlen("/metrics") && strncmp(path, "/metrics", length) == 0;
}

static void respond(struct scraper *scraper, bool is_whole) {
    const char *request = scraper->head, *status = "200 OK";
    bool is_head = strncmp(request, "HEAD ", 5) == 0;
    struct error ignored;
    if (!is_whole)
        status = "431 Request Header Fields Too Large";
    else if (!is_head && strncmp(request, "GET ", 4) != 0)
        status = "405 Method Not Allowed";
    else if (!asks_for_metrics(strchr(request, ' ') + 1))
        status = "404 Not Found";
    else if (!(scraper->metrics = report_on("metrics", &ignored)))
        status = "503 Service Unavailable";
    char *body = scraper->metrics ? scraper->metrics : "gpud answers GET /metrics\n";
    int head_bytes = snprintf(scraper->head, sizeof scraper->head,
                              "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; "
                              "charset=utf-8\r\nContent-Length: %zu\r\nAllow: GET, HEAD\r\n"
                              "Connection: close\r\n\r\n",
                              status, strlen(body));
    uv_buf_t parts[] = {{scraper->head, (size_t)head_bytes}, {body, strlen(body)}};
    uv_read_stop((uv_stream_t *)scraper);
    if (uv_write(&scraper->write, (uv_stream_t *)scraper, parts, is_head ? 1 : 2, on_written) != 0)
        close_scraper(scraper);
}

static void provide_buffer(uv_handle_t *handle, size_t wanted, uv_buf_t *buffer) {
    (void)wanted;
    struct scraper *scraper = (struct scraper *)handle;
    *buffer = (uv_buf_t){scraper->head + scraper->length, HEAD_BYTES - 1 - scraper->length};
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    (void)buffer;
    struct scraper *scraper = (struct scraper *)stream;
    if (count < 0) {
        close_scraper(scraper);
        return;
    }
    scraper->length += (size_t)count;
    scraper->head[scraper->length] = '\0';
    bool is_whole = strstr(scraper->head, "\n\r\n") || strstr(scraper->head, "\n\n");
    if (is_whole || scraper->length == HEAD_BYTES - 1)
        respond(scraper, is_whole);
}

/* libuv holds the connection, and accepts no other, until this finds a slot for it. */
static void admit(void) {
    static uint64_t last_number;
    struct scraper *slot = scrapers;
    for (struct scraper *other = scrapers; other < scrapers + MAX_SCRAPERS; other++) {
        if (slot->state != FREE && (other->state == FREE || other->number < slot->number))
            slot = other;
    }
    has_pending_accept = slot->state != FREE;
    if (has_pending_accept) {
        close_scraper(slot);
        return;
    }
    uv_tcp_init(server.loop, &slot->stream);
    slot->state = OPEN;
    slot->number = ++last_number;
    slot->length = 0;
    if (uv_accept((uv_stream_t *)&server, (uv_stream_t *)slot) != 0 ||
        uv_read_start((uv_stream_t *)slot, provide_buffer, on_read) != 0)
        close_scraper(slot);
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
    if (!(scrapers = calloc(MAX_SCRAPERS, sizeof *scrapers)))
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
    for (size_t i = 0; i < MAX_SCRAPERS; i++)
        close_scraper(&scrapers[i]);
}
