"""The revisions that a run can be compared with."""

from markscheme.web.background_jobs import branches_and_tags

__all__ = ["branches_and_tags"]
