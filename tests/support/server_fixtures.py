"""Fixtures that start a server: a database, the fork server of `cli`, or `recsys up`."""

from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa

from support.services import (
    CommandRunner,
    run_http_listener,
    run_mariadb_server,
    run_postgres_server,
    run_up,
)

UP_EXIT_STACK = pytest.StashKey[ExitStack]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under `--dist loadgroup`, keep each file on one worker, and all tests of `up` on one."""
    if config.getoption("loadgroup", False):
        for item in items:
            group_name = "up" if "up" in item.fixturenames else item.path.stem
            item.add_marker(pytest.mark.xdist_group(group_name))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """Stop `up` after the last test of its group, because its idle servers keep polling."""
    is_needed = nextitem and "up" in nextitem.fixturenames
    if item.config.getoption("loadgroup", False) and not is_needed:
        item.config.stash.get(UP_EXIT_STACK, ExitStack()).close()


@pytest.fixture(scope="session")
def postgres():
    with run_postgres_server() as port:
        yield f"postgresql+psycopg://shop@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="session")
def mariadb_port():
    with run_mariadb_server() as port:
        yield port


@pytest.fixture
def mariadb(mariadb_port):
    """Return the URL of an empty database, which by default ignores case and accents."""
    server = f"mysql+pymysql://root@127.0.0.1:{mariadb_port}"
    with sa.create_engine(server, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("DROP DATABASE IF EXISTS shop")
        connection.exec_driver_sql("CREATE DATABASE shop CHARACTER SET utf8mb4")
    return f"{server}/shop"


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def url(request, tmp_path):
    """Return the URL of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/shop.db"
    if request.param == "mariadb":
        return request.getfixturevalue("mariadb")
    url = request.getfixturevalue("postgres")
    with sa.create_engine(url).begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


@pytest.fixture(scope="session")
def up(tmp_path_factory, pytestconfig):
    """Run `recsys up` on an empty workspace. Its deployments take the workspace as a parameter."""
    from support.shop import Shop

    shop = Shop(tmp_path_factory.mktemp("up"))
    shop.workspace.settings_file.write_text('time_zone = "Asia/Tokyo"\n')
    with ExitStack() as exit_stack:
        pytestconfig.stash[UP_EXIT_STACK] = exit_stack
        yield exit_stack.enter_context(run_up(shop))


@pytest.fixture
def listener():
    with run_http_listener() as server:
        yield server


@pytest.fixture(scope="session")
def cli(tmp_path_factory):
    with closing(CommandRunner(tmp_path_factory.mktemp("cli"))) as runner:
        yield runner
