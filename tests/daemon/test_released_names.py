"""The names that dashboards and scripts rely on: the metrics, and the members of the status.

Add a new one here. None may ever be changed or removed.
"""

import re

from support.long_work import HOUR, await_running, send_correlation

METRICS = {
    "counter": """
        cache_hits_total cache_misses_total compute_seconds_total copied_bytes_total
        copy_seconds_total errors_total fallbacks_total launches_total queue_seconds_total
        refusals_total requests_total worker_restarts_total
    """,
    "gauge": """
        build_info cache_bytes connections device_info device_latency_seconds
        device_link_bytes_per_second device_memory_bytes device_memory_limit_bytes device_up
        host_memory_bytes host_memory_limit_bytes mapped_bytes pinned_bytes queued_requests regions
        running_requests
    """,
    "histogram": "batch_size request_seconds",
}

LIMITS = "connections mapped memory queued regions request"

STATUS = """
    clients connections devices host_memory_bytes host_memory_limit_bytes mapped_bytes pack_problems
    pid ready regions requests socket uptime_seconds version
"""

STATUS_LISTS = {
    "devices": """
        code completed constant_bytes details driver failed fix index kind latency_ns
        link_bytes_per_second memory_bytes memory_limit_bytes name pid pinned_bytes plan_bytes
        plan_hits plan_misses queued reason restarts running state uuid
    """,
    "connections": "completed id mapped_bytes open pid regions uid",
    "requests": "device id op pid seconds uid",
}


def test_the_metrics_and_their_types(cpu_daemon):
    text = cpu_daemon.ctl("metrics").stdout
    assert dict(re.findall(r"^# TYPE gpud_(\w+) (\w+)", text, re.M)) == {
        name: kind for kind, names in METRICS.items() for name in names.split()
    }
    assert sorted(re.findall(r'^gpud_refusals_total{limit="(\w+)"}', text, re.M)) == LIMITS.split()


def test_the_members_of_the_status(cpu_daemon, connect):
    send_correlation(connect(), HOUR)
    await_running(cpu_daemon, 1)
    status = cpu_daemon.status()
    assert sorted(status) == STATUS.split()
    for name, members in STATUS_LISTS.items():
        assert sorted(status[name][0]) == members.split()
