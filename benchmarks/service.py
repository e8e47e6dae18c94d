"""Load-test the service against a constant response: `python benchmarks/service.py [DIRECTORY]`.

It needs `wrk`. The lists are those of a simulated shop of a million customers, and each request is
for a random customer. DIRECTORY keeps the lists for later runs.
"""

import re
import subprocess
import sys
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from big_shop import END_TIMESTAMP, simulate_shop
from fastapi import Response
from harness import build_history
from tables import Tables

from recsys.kernels.threads import use_thread_count
from recsys.outputs.database import publish_to_workspace
from recsys.outputs.service.app import create_app
from recsys.outputs.service.server import create_server
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.scoring.batch_scorer import score_all_customers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.services import find_free_port

CUSTOMER_COUNT = 1_000_000
PRODUCT_COUNT = 10_000
CONNECTION_COUNT = 8
DURATION_SECONDS = 5
ROUND_COUNT = 3
TOKEN = "for-the-benchmark"
REQUEST_PATHS = {
    "a constant": "/constant",
    "a customer's list": "/lists/discover?customer_id=c{c}",
    "a stranger's list": "/lists/discover?customer_id=x{c}",
    "similar, for a customer": "/similar?product_id=p{p}&customer_id=c{c}",
    "a basket of three": "/basket?product_id=p{p}&product_id=p{p}&product_id=p{p}",
}
WRK_SCRIPT = f"""
function request()
    local path = string.gsub("PATH", "{{(.)}}", function(kind)
        return math.random(0, kind == "c" and {CUSTOMER_COUNT - 1} or {PRODUCT_COUNT - 1})
    end)
    return wrk.format("GET", path, {{Authorization = "Bearer {TOKEN}"}})
end
"""


def publish_lists(directory: Path) -> None:
    tables = simulate_shop(CUSTOMER_COUNT, PRODUCT_COUNT, events_per_customer=8)
    product_ids = tables.products.product_id
    products = tables.products.assign(
        name="Product " + product_ids,
        url="https://shop.example/products/" + product_ids,
        image="https://cdn.example/images/" + product_ids + ".jpg",
    )
    with use_thread_count(None):
        shop = Tables(tables.events, products)
        history = build_history(shop, directory, END_TIMESTAMP.date())
        history = history.with_settings({"repeats": "allow"})
        publish_to_workspace(score_all_customers(BuyAgain(), 1, history), directory / "lists.db")


def run_server(directory: Path, port: int) -> None:
    app = create_app(directory / "lists.db", TOKEN)
    body = b"{}"

    async def get_constant() -> Response:
        return Response(body, media_type="application/json")

    app.get("/constant")(get_constant)
    app.router.routes.insert(0, app.router.routes.pop())  # so that it is matched first
    create_server(app, "127.0.0.1", port).run()


def measure_load(url: str, path: str, directory: Path) -> tuple[float, float]:
    """Run `wrk` on `path`. Return the requests per second and the p99 latency in milliseconds."""
    script_path = directory / "requests.lua"
    script_path.write_text(WRK_SCRIPT.replace("PATH", path))
    command = [
        "wrk",
        "-t1",
        f"-c{CONNECTION_COUNT}",
        f"-d{DURATION_SECONDS}",
        "--latency",
        "-s",
        script_path,
        url,
    ]
    stdout = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in stdout and "Socket errors" not in stdout, stdout
    p99_latency, unit = re.search(r"99%\s+([\d.]+)(\w+)", stdout).groups()
    rate = re.search(r"Requests/sec:\s+([\d.]+)", stdout)[1]
    return float(rate), float(p99_latency) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]


def main(directory: Path) -> None:
    if not (directory / "lists.db").exists():
        directory.mkdir(exist_ok=True)
        publish_lists(directory)
    port = find_free_port()
    server = Process(target=run_server, args=(directory, port))
    server.start()
    try:
        url = f"http://127.0.0.1:{port}"
        httpx.Client(transport=httpx.HTTPTransport(retries=8)).get(f"{url}/health")
        rounds = [
            [measure_load(url, path, directory) for path in REQUEST_PATHS.values()]
            for _ in range(ROUND_COUNT)
        ]
    finally:
        server.terminate()
    constant_rate_sum = sum(round_results[0][0] for round_results in rounds)
    for name, results in zip(REQUEST_PATHS, zip(*rounds, strict=True), strict=True):
        rates, p99_latencies = zip(*results, strict=True)
        relative_rate = sum(rates) / constant_rate_sum
        mean_rate = sum(rates) / ROUND_COUNT
        print(
            f"{name:24} {mean_rate:6,.0f}/s, {relative_rate:.2f}, p99 {max(p99_latencies):.1f} ms"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory))
