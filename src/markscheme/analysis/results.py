from markscheme.core.results import Value

__all__ = ["Value"]
