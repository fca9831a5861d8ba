"""Providers behind one small interface, with retries, rate limits and prices.

The names here are what a plug-in needs in order to add a provider.
"""

from markscheme.core.errors import Pending, Stop
from markscheme.models.http_provider import HttpProvider
from markscheme.models.openai_chat import ChatCompletions
from markscheme.models.provider import Provider
from markscheme.models.request import Reply, Request, Tool, Transient

__all__ = ["ChatCompletions", "HttpProvider", "Pending", "Provider", "Reply", "Request", "Stop", "Tool", "Transient"]
