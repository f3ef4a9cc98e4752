from django.urls import path

from vestige.api import views

urlpatterns = [
    path("exclusions/", views.Exclusions.as_view(), name="api-exclusions"),
    path("requests/", views.Requests.as_view(), name="api-requests"),
    path("requests/<uuid:case_id>/", views.OneRequest.as_view(), name="api-request"),
    path(
        "requests/<uuid:case_id>/certificate/",
        views.CertificateFile.as_view(),
        name="api-certificate",
    ),
]
