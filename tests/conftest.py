import http.server
import threading
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Each file goes whole to one worker. Were a long one last, the other workers would stand idle.
LONGEST_FIRST = (
    *("test_manual", "test_guard", "test_module", "test_reruns", "test_learners"),
    *("test_results_folder", "test_faults", "test_other_studies", "test_studies", "test_archive"),
    *("test_adjusting", "test_checks", "test_default_study", "test_workers", "test_report"),
    *("test_first_release", "test_rows_dependence", "test_streaming", "test_models"),
    *("test_iraq", "test_page", "test_reach", "test_advice", "test_forest", "test_zonal"),
)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serve a folder on loopback, with a download cache of the test's own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    servers = []

    def start(folder):
        handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
