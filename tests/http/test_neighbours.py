"""curl, nginx and a browser."""

import functools
import html
import http.server
import json
import os
import re
import threading

import numpy as np
import pytest

from benchmarks.fleet import nginx
from tensorgen import Choice
from tests.support.http import ask, serving
from tests.support.processes import ROOT, metric, run, wait_until

pytestmark = pytest.mark.system

CURL = "curl", "--silent", "--show-error", "--fail", "--noproxy", "*"


def test_curl_resumes_follows_and_posts(address, local, tmp_path):
    url, file = f"{address}/v1/normal.npy?shape=3000,1000&seed=1&stream=caf%C3%A9", tmp_path / "t.npy"
    run(*CURL, "--range", "0-5000000", "-o", file, url)
    for _ in range(2):  # the second finds the file complete
        run(*CURL[:3], *CURL[4:], "-C", "-", "-o", file, url)
        assert np.array_equal(np.load(file), local.normal((3000, 1000), seed=1, stream="café"))

    answer = json.loads(run(*CURL, "-L", f"{address}/v1/randperm.json?n=5&stream=caf%C3%A9").stdout)
    assert answer["values"] == local.randperm(5, seed=int(answer["seed"]), stream="café").tolist()

    recipe = Choice(9, np.random.default_rng(1).random(100_000), seed=1)
    (tmp_path / "recipe.json").write_text(recipe.to_json())
    posted = run(*CURL, "-v", f"{address}/v1/fetch.bin", "-d", "@recipe.json", cwd=tmp_path, text=False)
    assert (posted.stdout, b"100 Continue" in posted.stderr) == (local.fetch(recipe).tobytes(), True)


@pytest.mark.parametrize("page", ["README.md", "docs/http.md"])
def test_the_documented_curl_lines(address, tmp_path, page):
    lines = re.findall(r"(?m)^curl (.*)", (ROOT / page).read_text())
    assert lines
    for line in lines:
        run("bash", "-c", f"curl --silent --fail --noproxy '*' {line.replace('localhost:8080', address)}", cwd=tmp_path)


CACHE = """
pid /tmp/nginx.pid;
events {}
http {
    access_log off;
    proxy_cache_path /tmp/cache keys_zone=tensors:1m use_temp_path=off;
    server {
        listen ADDRESS;
        location /prefix/ {
            proxy_pass http://%s/;
            proxy_cache tensors;
            proxy_cache_lock on;
            slice 1m;
            proxy_cache_key $request_uri$slice_range;
            proxy_set_header Range $slice_range;
            add_header X-Cache $upstream_cache_status always;
        }
    }
}
"""


def test_nginx_caches_slices_but_no_redirect(local):
    with serving() as server, nginx.running(CACHE % server.http_address) as (proxy, _):
        path, at = "/prefix/v1/randperm.bin?n=1e12&seed=7", 10**11
        fetch = functools.partial(ask, proxy, path, Range=f"bytes={8 * at}-{8 * at + 31}")
        answers = [fetch(), wait_until(lambda: (answer := fetch()).headers["X-Cache"] != "MISS" and answer)]
        assert [answer.headers["X-Cache"] for answer in answers] == ["MISS", "HIT"]
        assert {answer.body for answer in answers} == {
            local.randperm(10**12, seed=7, select=np.s_[at : at + 4]).tobytes()
        }
        assert metric(server.metrics_address, "sent_bytes_total") <= 2**21
        assert ask(proxy, "/prefix/v1/normal.bin?shape=1M&seed=1").body == local.normal(10**6, seed=1).tobytes()
        seeds = {
            json.loads(run(*CURL, "-L", f"{proxy}/prefix/v1/normal.json?shape=2").stdout)["seed"] for _ in range(2)
        }
        assert len(seeds) == 2


def test_nginx_keeps_nothing_that_needed_a_token(tmp_path):
    (tmp_path / "tokens").write_text("secret")
    with serving(token_file=tmp_path / "tokens") as server, nginx.running(CACHE % server.http_address) as (proxy, _):
        path = "/prefix/v1/normal.bin?shape=2&seed=1"
        assert [ask(proxy, path, Authorization="Bearer secret").status, ask(proxy, path).status] == [200, 401]


def test_the_shipped_nginx_passes_over_a_dead_replica(address, local):
    with serving() as gone:
        pass
    with nginx.proxied([gone.http_address, address], shipped_port=8080) as (proxy, _):
        assert (
            ask(proxy, "/v1/uniform.bin?shape=4M&seed=1", Range="bytes=4-").body
            == local.uniform(4 * 10**6, seed=1)[1:].tobytes()
        )
        recipe = Choice(9, np.arange(300_000), seed=1)
        assert ask(proxy, "/v1/fetch.bin", "POST", recipe.to_json()).body == local.fetch(recipe).tobytes()


PAGE = """<!doctype html><body><script type="module">
const headers = { Authorization: "Bearer secret" };
const found = {};
try {
  const part = await fetch("%(url)s/normal.bin?shape=1e12&seed=1", { headers: { ...headers, Range: "bytes=8-15" } });
  found.part = [part.status, part.headers.get("tensorgen-dtype"), ...new Float32Array(await part.arrayBuffer())];
  found.drawn = await (await fetch("%(url)s/randperm.json?n=5", { headers })).json();
  const body = JSON.stringify({ op: "linspace", start: 0, stop: 1, num: 3 });
  const posted = { method: "POST", body, headers: { ...headers, "Content-Type": "application/json" } };
  found.posted = (await (await fetch("%(url)s/fetch.json", posted)).json()).values;
  found.refused = (await (await fetch("%(url)s/normal.bin?shape=1")).json()).reason;
} catch (error) {
  found.error = error.name;
}
document.body.textContent = JSON.stringify(found);
</script>"""

CHROMIUM = (
    *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost", "--virtual-time-budget=60000"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)


def test_a_browser_reads_from_a_named_origin_only(local, tmp_path):
    def visit(host):
        command = *CHROMIUM, f"--user-data-dir={tmp_path / host}", "--dump-dom", f"http://{host}:{site.server_port}/"
        return json.loads(html.unescape(re.search("<body>(.*)</body>", run(*command).stdout)[1]))

    (tmp_path / "tokens").write_text("secret")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
        serving(token_file=tmp_path / "tokens", cors_origins=f"http://127.0.0.1:{site.server_port}") as server,
    ):
        (tmp_path / "index.html").write_text(PAGE % {"url": f"http://{server.http_address}/v1"})
        threading.Thread(target=site.serve_forever).start()
        try:
            named, other = visit("127.0.0.1"), visit("localhost")
        finally:
            site.shutdown()
    assert named["part"] == [206, "float32", *local.normal(4, seed=1)[2:].tolist()]
    assert named["drawn"]["values"] == local.randperm(5, seed=int(named["drawn"]["seed"])).tolist()
    assert (named["posted"], named["refused"]) == ([0, 0.5, 1], "UNAUTHENTICATED")
    assert other == {"error": "TypeError"}
