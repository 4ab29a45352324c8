/* The client that calls use. It follows GPUD_SOCKET, which is how gpud.serve() takes effect. */
#include "module.h"

#include <sys/syscall.h>
#include <unistd.h>

static struct client *current;

/* Python runs signal handlers on the main thread only, so no other takes the GIL to ask. */
static int is_interrupted(void *unused) {
    (void)unused;
    if (syscall(SYS_gettid) != getpid())
        return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    gpud_set_interrupt_check(is_interrupted, NULL); /* A handler may have made a call of its own. */
    return has_raised;
}

PyThreadState *leave_python(void) {
    gpud_set_interrupt_check(is_interrupted, NULL);
    return PyEval_SaveThread();
}

void return_to_python(PyThreadState *thread) {
    gpud_set_interrupt_check(NULL, NULL);
    PyEval_RestoreThread(thread);
}

static struct client *client_new(const char *variable) {
    size_t bytes = strlen(variable) + 1;
    struct client *client = malloc(sizeof *client + bytes);
    if (!client) {
        PyErr_NoMemory();
        return NULL;
    }
    if (!succeeded(gpud_client_open(NULL, &client->handle))) {
        free(client);
        return NULL;
    }
    client->references = 1;
    memcpy(client->variable, variable, bytes);
    return client;
}

struct client *client_acquire(gpud_place place) {
    static struct client none = {NULL, 1};
    if (place == GPUD_ON_LOCAL) {
        none.references++;
        return &none;
    }
    const char *variable = getenv("GPUD_SOCKET");
    variable = variable ? variable : "";
    if (!current || strcmp(variable, current->variable) != 0) {
        struct client *fresh = client_new(variable);
        if (!fresh)
            return NULL;
        client_release(current);
        current = fresh;
    }
    current->references++;
    return current;
}

void client_release(struct client *client) {
    if (!client || --client->references > 0)
        return;
    gpud_client_close(client->handle);
    free(client);
}

PyObject *python_report(PyObject *module, PyObject *topic_name) {
    (void)module;
    const char *topic = text_of(topic_name, "the topic");
    struct client *client = topic ? client_acquire(GPUD_ON_DAEMON) : NULL;
    if (!client)
        return NULL;
    char *text;
    gpud_status status;
    WITHOUT_GIL(status = gpud_report(client->handle, topic, &text));
    PyObject *report =
        succeeded(status) ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : NULL;
    gpud_free(text);
    client_release(client);
    return report;
}

PyObject *python_ping(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *socket_path;
    PyObject *place_name;
    gpud_place place;
    gpud_client *client;
    if (!PyArg_ParseTuple(arguments, "yO", &socket_path, &place_name) ||
        !parse_place(place_name, &place) || !succeeded(gpud_client_open(socket_path, &client)))
        return NULL;
    gpud_status status;
    WITHOUT_GIL(status = gpud_ping(client, place, 0));
    bool is_ready = succeeded(status);
    gpud_client_close(client);
    return is_ready ? Py_NewRef(Py_None) : NULL;
}
