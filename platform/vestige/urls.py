from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from vestige.cases import attachment_views, lookalike_views
from vestige.cases import views as cases
from vestige.certificates import views as certificates
from vestige.reviews import views as reviews

urlpatterns = [
    path("sign-in/", LoginView.as_view(template_name="sign_in.html"), name="sign-in"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("", cases.case_list, name="case-list"),
    path("requests/new/", cases.new_case, name="case-new"),
    path("requests/<uuid:case_id>/", cases.case_detail, name="case"),
    path("requests/<uuid:case_id>/approve/", cases.approve_case, name="case-approve"),
    path("requests/<uuid:case_id>/look-alikes/", lookalike_views.compare, name="case-lookalikes"),
    path("requests/<uuid:case_id>/attachments/", attachment_views.add, name="case-attach"),
    path(
        "requests/<uuid:case_id>/attachments/<uuid:attachment_id>/",
        attachment_views.download,
        name="attachment",
    ),
    path("requests/<uuid:case_id>/retry/", cases.retry_case, name="case-retry"),
    path("requests/<uuid:case_id>/certificate/", certificates.download, name="certificate"),
    path("jobs/<uuid:job_id>/progress/", cases.job_progress, name="job-progress"),
    path("reports/<uuid:report_id>/", reviews.report_detail, name="report"),
    path("reports/<uuid:report_id>/json/", reviews.report_json, name="report-json"),
    path("api/v1/", include("vestige.api.urls")),
]
