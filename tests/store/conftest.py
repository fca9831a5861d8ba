import os
import secrets

import pytest
import sqlalchemy as sa

from markscheme.store.database import parse_url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def db_url(request, tmp_path):
    """The address of an empty database of each kind."""
    if request.param == "sqlite":
        yield str(tmp_path / "team" / "store.db")
        return
    if not (server := os.environ.get("MARKSCHEME_TEST_POSTGRES")):
        pytest.fail("These tests need a server. Run them as: .ci/postgres pytest -m postgres")
    name = f"test_{secrets.token_hex(4)}"
    engine = sa.create_engine(parse_url(server), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as admin:
        admin.exec_driver_sql(f"CREATE DATABASE {name}")
        yield sa.make_url(server).set(database=name).render_as_string(hide_password=False)
        admin.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
