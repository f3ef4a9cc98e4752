from django.urls import include, path, re_path

from vestige import openapi
from vestige.api import endpoints
from vestige.api.endpoints import no_such_route
from vestige.api.operations import Dialect
from vestige.api.resources import ROUTES
from vestige.opendsr import routes as opendsr

OPERATIONS = [
    operation
    for routes in (*ROUTES, opendsr.routes, opendsr.earlier_routes)
    for operation in routes.operations
]
urlpatterns = [
    *endpoints.patterns(OPERATIONS),
    path("api/v1/openapi.json", openapi.document, name="openapi"),
    path("api/v1/docs/", openapi.page, name="openapi-page"),
    re_path(r"^api/(?!v1/docs$)", no_such_route, {"dialect": Dialect()}, name="api.missing"),
    re_path(r"^v[12]/", no_such_route, {"dialect": opendsr.DIALECT}, name="api.missing_opendsr"),
    path("", include("vestige.web.urls")),
]
