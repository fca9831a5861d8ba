"""The pages. A page's address holds its runs, baseline and filters, and where to return to."""

from fastapi import APIRouter

from markscheme.web.pages import judges, ranking, reviews, runs

router = APIRouter(include_in_schema=False)
for module in (runs, ranking, reviews, judges):
    router.include_router(module.router)
