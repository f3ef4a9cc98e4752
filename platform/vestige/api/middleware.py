"""Calls with a key go straight to their view. They need no session, and must not depend on one."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase
from django.urls import Resolver404, resolve

_Handler = Callable[[HttpRequest], HttpResponseBase]
_PREFIXES = ("/api/", "/v1/", "/v2/")
_HEADERS = {
    # A copy in a cache is one that no erasure reaches.
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
}


def is_for_programs(path: str) -> bool:
    return path.startswith(_PREFIXES)


def past_the_pages(get_response: _Handler) -> _Handler:
    def answer(request: HttpRequest) -> HttpResponseBase:
        if not is_for_programs(request.path_info):
            return get_response(request)
        try:
            match = resolve(request.path_info)
        except Resolver404:
            return get_response(request)
        if not (match.url_name or "").startswith("api."):
            return get_response(request)
        request.get_host()  # It refuses one that is not ours.
        response: HttpResponseBase = match.func(request, **match.kwargs)
        for name, value in _HEADERS.items():
            response[name] = value
        if content := getattr(response, "content", b""):
            response["Content-Length"] = len(content)
        return response

    return answer
