"""`recsys serve`, as a real process."""

import re
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from socket import create_connection

import httpx
import pytest

from recsys.core.io.database import is_sqlite_corrupt
from recsys.core.workspace.paths import Workspace
from recsys.lookup import list_for
from recsys.outputs.database import erase_from_workspace, publish_to_workspace
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.scoring.tables.recommendation_set import RecommendationSet
from support.histories import HEADER
from support.scoring import score_events
from support.services import build_environment, find_free_port, require_program, wait_until

PRODUCTS = """id,name,category,price,allergens,parent_id,link
rye,Rye,Bread,3.5,gluten,,https://shop.example/rye
jam,Jam,Spread,4,none,,
nut,Nut butter,Spread,6,nuts,,
tea-s,Tea,Drink,2,none,tea,
tea-l,Tea,Drink,3,none,tea,
mug,Mug,Drink,9,none,,
"""
CUSTOMERS = "id,allergies\nAnn@Example.com,nuts\nbob,none\nall,gluten\n"
SETTINGS = {
    "repeats": "exclude",
    "extra_lists": True,
    "rules": {"restrictions": [{"customer": "allergies", "avoids": "allergens"}]},
    "lists": {"bread": {"where": {"category": "bread"}}, "pages": {"per": "category"}},
}


@pytest.fixture(scope="module")
def result():
    baskets = [["rye", "nut", "jam"]] * 12 + [["tea-s", "mug"]] * 30
    sales = [("", product, order) for order, basket in enumerate(baskets) for product in basket]
    sales += [("Ann@Example.com", "mug", "a"), ("bob", "rye", "b")]
    sales += [("all", product, "c") for product in ("jam", "nut", "tea-s", "mug")]
    lines = (
        f"2024-01-01,{buyer},{product},purchase,,,{order}\n" for buyer, product, order in sales
    )
    log = HEADER + "".join(lines)
    return score_events(log, BuyAgain(), products=PRODUCTS, customers=CUSTOMERS, **SETTINGS)


@contextmanager
def run_service(workspace):
    """Yield an authenticated client. On exit, check that the output has no customer id or token."""

    port = find_free_port()
    command = ["recsys", "serve", "--port", str(port), "--workspace", workspace.root]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=build_environment(), **pipes) as process:
        try:
            process.stdout.readline()
            token = workspace.token_file.read_text()
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"Authorization": f"Bearer {token}"},
                transport=httpx.HTTPTransport(retries=8),
            ) as client:
                yield client
        finally:
            process.terminate()
        output = process.stdout.read().lower()
    assert "ann@" not in output and token.lower() not in output


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def service(workspace, result):
    with run_service(workspace) as client:
        assert client.get("/lists/recommendations").status_code == 503
        assert client.head("/ready").status_code == 503
        publish_to_workspace(result, workspace.lists_file)
        yield client


def get_product_ids(service, path, **query):
    return [item["product_id"] for item in service.get(path, params=query).json()["items"]]


@pytest.mark.parametrize("name", ["recommendations", "discover", "bread"])
def test_lists_match_lookup(service, workspace, name):
    for customer in ("Ann@Example.com", "ann@example.com", "ANN@example.com ", "bob", "all", "new"):
        expected = [row["product_id"] for row in list_for(customer, workspace.root, name=name)]
        assert get_product_ids(service, f"/lists/{name}", customer_id=customer) == expected
        assert "nut" not in expected or "@" not in customer


def test_only_unknown_customer_gets_fallback(service):
    assert get_product_ids(service, "/lists/bread", customer_id="bob") == []
    assert get_product_ids(service, "/lists/bread", customer_id="new") == ["rye"]
    assert get_product_ids(service, "/lists/recommendations", customer_id="all") == []


def test_list_values_ignore_case(service, workspace):
    query = {"customer_id": "ann@example.com", "value": "spread"}
    assert get_product_ids(service, "/lists/pages", **query) == ["jam"]
    rows = list_for("new", workspace.root, name="pages", value="DRINK")
    assert [row["product_id"] for row in rows] == ["mug", "tea"]
    values = {info["name"]: info["values"] for info in service.get("/lists").json()}
    assert values["best_sellers"] == values["pages"] == ["Bread", "Drink", "Spread"]


def test_items_have_product_details(service):
    response = service.get("/lists/bread", params={"k": 1}).json()
    assert (response["is_fallback"], response["as_of"]) == (True, "2024-01-02")
    [item] = response["items"]
    assert item.items() >= {"rank": 1, "name": "Rye", "price": 3.5}.items()
    assert item["url"] == "https://shop.example/rye?rec=bread.1"


def test_item_trace_id_matches_lookup(service, workspace):
    [item] = service.get("/lists/bread", params={"customer_id": "ann@example.com"}).json()["items"]
    [expected] = list_for("ann@example.com", workspace.root, name="bread")
    assert item["trace_id"] == expected["trace_id"]


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/similar", {"product_id": "jam"}),
        ("/bought-together", {"product_id": "rye"}),
        ("/basket", {"product_id": ["rye", "mug"]}),
        ("/lists/best_sellers", {"value": "Spread"}),
    ],
)
def test_route_applies_restrictions(service, path, query):
    unrestricted = get_product_ids(service, path, **query)
    assert "nut" in unrestricted
    # Ann avoids nuts and owns the mug, and repeats are excluded.
    expected = [product for product in unrestricted if product not in ("nut", "mug")]
    assert get_product_ids(service, path, **query, customer_id="ann@example.com") == expected


def test_basket_excludes_its_own_products(service):
    assert get_product_ids(service, "/bought-together", product_id="tea") == ["mug"]
    basket = ["rye", "jam", "tea-l", "unknown"]
    assert get_product_ids(service, "/basket", product_id=basket) == ["nut", "mug"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/lists/nothing", 404),
        ("/lists/restricted_customers", 404),
        ("/lists/pages", 422),
        ("/lists/bread?value=x", 422),
        ("/lists/bread?k=501", 422),
        ("/lists/bread?customer_id=" + "x" * 701, 422),
        ("/basket?" + "product_id=a&" * 51, 422),
        ("/similar", 422),
        ("/similar?product_id=jam&customer=ann", 422),
        ("/similar?product_id=%27%3B--%00%ff", 200),
    ],
    ids=lambda value: str(value)[:30],
)
def test_request_is_validated(service, path, status):
    assert service.get(path).status_code == status


def test_service_requires_token(service):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        for path in ("/lists/discover", "/openapi.json"):
            assert httpx.get(service.base_url.join(path), headers=headers).status_code == 401
    assert httpx.get(service.base_url.join("/health")).status_code == 200


def test_service_is_read_only(service):
    assert service.delete("/lists/discover").status_code == 405


def test_service_serves_openapi_schema(service):
    assert "/basket" in service.get("/openapi.json").json()["paths"]


def test_token_file_is_private(service, workspace):
    assert not workspace.token_file.stat().st_mode & 0o77


@pytest.mark.parametrize(("language", "program"), [("sh", "sh"), ("js", "node"), ("php", "php")])
def test_documented_example_runs(service, workspace, tmp_path, language, program):
    page = (Path(__file__).parents[2] / "docs/service.md").read_text()
    code = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)[-1]
    script = tmp_path / f"example.{language.replace('js', 'mjs')}"
    script.write_text(code.replace("http://127.0.0.1:4300", str(service.base_url)))
    environment = build_environment(RECSYS_SERVICE_TOKEN=workspace.token_file.read_text())
    command = [require_program(program, shutil.which(program)), script]
    process = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert b"Mug" in process.stdout


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize("path", ["/health", "/ready"])
def test_probes_need_no_token(service, method, path):
    assert service.request(method, path, headers={"Authorization": ""}).status_code == 200


def test_idle_connections_are_closed(service):
    address = service.base_url.host, service.base_url.port
    with (
        create_connection(address, 60) as idle_socket,
        create_connection(address, 60) as stalled_socket,
    ):
        stalled_socket.sendall(b"GET /health HTTP/1.1\r\n")
        assert idle_socket.recv(1) == stalled_socket.recv(1) == b""


def test_corrupt_lists_rebuild_while_serving(result, tmp_path):
    workspace = Workspace(tmp_path)
    publish_version(result, 2, workspace)
    with run_service(workspace) as service:
        assert service.get("/lists/discover").json()["model_version"] == 2
        corrupt_table(workspace.lists_file, "offers")
        publish_version(result, 3, workspace)
        assert service.get("/lists/discover").json()["model_version"] == 3
    assert not is_sqlite_corrupt(workspace.lists_file)


def corrupt_table(file, name):
    with closing(sqlite3.connect(file)) as connection:
        [(page_number,)] = connection.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [name]
        )
        [(page_size,)] = connection.execute("PRAGMA page_size")
    with file.open("r+b") as stream:
        stream.seek((page_number - 1) * page_size)
        stream.write(b"\xff" * page_size)


def publish_version(result, version, workspace):
    """Publish `result` with `version` as its model version, its reasons and its product names."""
    tables = {
        name: table.assign(model_version=version) for name, table in result.shop_tables.items()
    }
    tables["discover"]["reason"] = tables["products"]["name"] = str(version)
    publish_to_workspace(
        RecommendationSet(result.as_of, version, tables, result.list_definitions),
        workspace.lists_file,
    )


def test_concurrent_publish_never_mixes_versions(result, tmp_path):
    workspace = Workspace(tmp_path)
    versions = set()
    stop_event = threading.Event()

    def poll_service(service):
        while not stop_event.wait(0.001):
            response = service.get("/lists/discover", params={"customer_id": "bob"}).json()
            version = response["model_version"]
            texts = [(item["reason"], item["name"]) for item in response["items"]]
            assert texts == [(str(version), str(version))] * 4
            versions.add(version)

    with run_service(workspace) as service, ThreadPoolExecutor() as executor:
        publish_version(result, 2, workspace)
        polling = executor.submit(poll_service, service)
        try:
            wait_until(lambda: versions or polling.done())
            for version in range(3, 12):
                publish_version(result, version, workspace)
                erase_from_workspace("all".__eq__, workspace.lists_file)
            wait_until(lambda: 11 in versions or polling.done())
        finally:
            stop_event.set()
        polling.result()
    assert len(versions) > 2
