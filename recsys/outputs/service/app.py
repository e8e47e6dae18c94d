"""The service's routes and bearer-token authentication."""

import secrets
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import TypeAdapter, ValidationError

from recsys.core import columns as c
from recsys.core.trace_ids import append_trace_id, build_trace_ids
from recsys.outputs.service.reader import (
    BadRequestError,
    ListNotFoundError,
    ListsUnavailableError,
    PublicationReader,
    PublicationSnapshot,
    ResolvedCustomer,
    ResponseItem,
)
from recsys.outputs.service.report_route import REPORT_PATH
from recsys.outputs.service.schemas import (
    Answer,
    BaseQuery,
    BasketQuery,
    ListInfo,
    ListQuery,
    ProductQuery,
)

_HTTP_STATUS_BY_ERROR = {ListsUnavailableError: 503, ListNotFoundError: 404, BadRequestError: 422}
_JSON_ADAPTER: TypeAdapter[Any] = TypeAdapter(Any)  # several times as fast as the json module
_DISABLED_TELEMETRY: Any = dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False)


def create_app(lists_file: Path, token: str) -> FastAPI:
    """Create the app that serves `lists_file` to clients that send `token`.

    Handlers are coroutines, because a lookup is faster than dispatching it to a thread.
    """
    # Swagger UI and ReDoc are disabled, because they load scripts from other hosts.
    app = FastAPI(
        title="shop-recsys",
        version="1",
        docs_url=None,
        redoc_url=None,
        telemetry=_DISABLED_TELEMETRY,
    )
    app.add_middleware(_BearerTokenMiddleware, token=token)
    for error_type in _HTTP_STATUS_BY_ERROR:
        app.add_exception_handler(error_type, _handle_error)
    reader = PublicationReader(lists_file)
    _add_list_routes(app, reader)
    _add_product_routes(app, reader)
    _add_probe_routes(app, reader)
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    return app


# OpenAPI derives each route's operationId and summary from its handler's name, so keep those names.
def _add_probe_routes(app: FastAPI, reader: PublicationReader) -> None:
    @app.head("/health", include_in_schema=False)
    @app.get("/health", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """Report that the service is running. No token is required."""
        return {"status": "ok"}

    @app.head("/ready", include_in_schema=False)
    @app.get("/ready", openapi_extra={"security": []})
    async def ready() -> dict[str, str]:
        """Report that lists are available, or respond with 503. No token is required."""
        with reader.open_snapshot():
            return {"status": "ok"}


def _add_list_routes(app: FastAPI, reader: PublicationReader) -> None:
    name_parameter = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}

    @app.get("/lists/{name}", **_build_openapi_options(ListQuery, name_parameter))
    async def named_list(request: Request) -> Response:
        """Return a customer's named list, which is empty if no product is eligible."""
        query = _parse_query(ListQuery, request)
        name = request.path_params["name"]
        with reader.open_snapshot() as snapshot:
            customer = snapshot.resolve_customer(query.customer_id)
            items, is_fallback = snapshot.read_named_list(name, customer, query.value)
            is_personal = (
                not is_fallback and snapshot.lists[name].source not in c.NON_PERSONAL_SOURCES
            )
            return _build_response(
                snapshot, name, items[: query.k], customer, is_personal, is_fallback
            )

    @app.get("/lists")
    async def lists() -> list[ListInfo]:
        """Return the published lists' definitions."""
        with reader.open_snapshot() as snapshot:
            return list(snapshot.lists.values())


def _add_product_routes(app: FastAPI, reader: PublicationReader) -> None:
    def respond_with_related_products(table: str, request: Request) -> Response:
        query = _parse_query(ProductQuery, request)
        with reader.open_snapshot() as snapshot:
            customer = snapshot.resolve_customer(query.customer_id)
            items = snapshot.read_related_products(table, query.product_id, customer)
            return _build_response(snapshot, table, items[: query.k], customer)

    @app.get("/similar", **_build_openapi_options(ProductQuery))
    async def similar(request: Request) -> Response:
        """Return products similar to this one, excluding those ineligible for the customer."""
        return respond_with_related_products("similar_products", request)

    @app.get("/bought-together", **_build_openapi_options(ProductQuery))
    async def bought_together(request: Request) -> Response:
        """Return products often bought with this one, excluding ineligible products."""
        return respond_with_related_products("bought_together", request)

    @app.get("/basket", **_build_openapi_options(BasketQuery))
    async def basket(request: Request) -> Response:
        """Return products that complement a basket, excluding ineligible products."""
        query = _parse_query(BasketQuery, request)
        with reader.open_snapshot() as snapshot:
            customer = snapshot.resolve_customer(query.customer_id)
            items = snapshot.recommend_for_basket(query.product_id, customer)
            k = query.k or snapshot.lists[c.MAIN_LIST].k
            return _build_response(snapshot, "basket", items[:k], customer)


def _parse_query[Q: BaseQuery](query_type: type[Q], request: Request) -> Q:
    """Parse the query string directly: FastAPI's parameter handling is slower than a lookup."""
    parameters = parse_qs(request.scope["query_string"].decode(errors="replace"))
    try:
        return query_type.model_validate(
            {key: values[0] if len(values) == 1 else values for key, values in parameters.items()}
        )
    except ValidationError as error:
        unknown_message = f"Unknown parameter; use {', '.join(query_type.model_fields)}"
        messages = []
        for failure in error.errors():
            message = unknown_message if failure["type"] == "extra_forbidden" else failure["msg"]
            messages.append(f"{failure['loc'][0]}: {message}.")
        raise BadRequestError(" ".join(dict.fromkeys(messages)), code="invalid_query") from None


def _build_openapi_options(
    query_type: type[BaseQuery], *extra_parameters: dict[str, Any]
) -> dict[str, Any]:
    """Return the route options that document `query_type` and the response in OpenAPI."""
    schema = query_type.model_json_schema()
    parameters = [
        {
            "name": name,
            "in": "query",
            "required": name in schema.get("required", []),
            "schema": field_schema,
        }
        for name, field_schema in schema["properties"].items()
    ]
    return {
        "response_model": Answer,
        "openapi_extra": {"parameters": [*extra_parameters, *parameters]},
    }


def _build_response(
    snapshot: PublicationSnapshot,
    list_name: str,
    items: list[ResponseItem],
    customer: ResolvedCustomer,
    is_personal: bool = False,
    is_fallback: bool = False,
) -> Response:
    """Build the JSON response, adding ranks, product details and trace ids to `items`.

    Trace ids include the experiment arm only if `is_personal`, as no other list depends on it.
    """
    arm, model_version = snapshot.read_arm_assignment(customer)
    trace_ids = build_trace_ids(
        list_name, len(items), (arm or c.CHAMPION_ARM) if is_personal else None
    )
    for rank, (item, trace_id) in enumerate(zip(items, trace_ids, strict=True), 1):
        item.update(snapshot.read_product_details(item[c.PRODUCT_ID]), rank=rank, trace_id=trace_id)
        if url := item[c.URL]:
            item[c.URL] = append_trace_id(url, trace_id)
    metadata: dict[str, Any] = {c.LIST_NAME: list_name, c.ARM: arm, "is_fallback": is_fallback}
    metadata |= {"model_version": model_version} if is_personal else {}
    body = _JSON_ADAPTER.dump_json(snapshot.version_fields | metadata | {"items": items})
    return Response(body, media_type="application/json")


async def _handle_error(request: Request, error: Any) -> Response:
    return JSONResponse({"detail": str(error)}, _HTTP_STATUS_BY_ERROR[type(error)])


class _BearerTokenMiddleware:
    """Plain ASGI middleware, which costs a request far less than a dependency does."""

    def __init__(self, app: Any, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        is_authorized = scheme.lower() == b"bearer" and secrets.compare_digest(token, self._token)
        if is_authorized or scope["path"] in ("/health", "/ready", REPORT_PATH):
            await self._app(scope, receive, send)
        else:
            detail = {"detail": "Send the token as `Authorization: Bearer TOKEN`."}
            await JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
