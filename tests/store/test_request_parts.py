from hypothesis import given, settings
from hypothesis import strategies as st

from markscheme.models.request import Reply
from markscheme.store import calls
from markscheme.store.database import Database, parse_url
from markscheme.store.requests import RequestWriter

TEXT = st.text(max_size=5).map(lambda text: text * 400)
VALUE = TEXT | st.none() | st.lists(st.dictionaries(st.sampled_from(["role", "content"]), TEXT), max_size=4)
BODY = st.dictionaries(st.sampled_from(["messages", "input", "tools", "system"]), VALUE)


def test_a_request_that_is_stored_in_parts_reads_back_whole(tmp_path):
    db = Database(parse_url(str(tmp_path / "store.db")))
    writer = RequestWriter()

    @settings(max_examples=40, deadline=None, derandomize=True)
    @given(st.lists(BODY, min_size=1, max_size=3))
    def check(bodies):
        by_key = dict(zip("abc", bodies, strict=False))
        rows = [calls.call_row(key, "run", "m", body, Reply(""), True, 0) for key, body in by_key.items()]
        with db.begin() as connection:
            calls.write(db, connection, writer, rows)
        assert calls.requests_under(db, by_key) == by_key

    check()
