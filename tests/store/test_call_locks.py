"""Two commands on one store see each other's calls in flight."""

from contextlib import closing

from markscheme.store.call_locks import call_locks
from markscheme.store.database import Database, parse_url

A, B, C = (letter * 24 for letter in "abc")


def test_a_key_is_busy_until_its_holder_unlocks_it(db_url, tmp_path):
    (tmp_path / "team").mkdir(exist_ok=True)
    with closing(Database(parse_url(db_url))) as db, closing(call_locks(db)) as one, closing(call_locks(db)) as two:
        assert one.update(unlock=[], lock=[A, B]) == set()
        assert two.update(unlock=[A], lock=[A, B, C]) == {A, B}
        assert one.update(unlock=[A], lock=[C]) == {C}
        assert two.update(unlock=[], lock=[A, B]) == {B}
        assert two.replies([A], None) == {}
