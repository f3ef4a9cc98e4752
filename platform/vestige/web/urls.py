from allauth.account import views as account
from allauth.socialaccount import views as social
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.urls import include, path

from vestige.certificates import downloads
from vestige.web import (
    accounts,
    api_keys,
    approval,
    bulk,
    cases,
    certificates,
    checkpoints,
    dashboard,
    deployments,
    jobs,
    ledger,
    lookalikes,
    model_keys,
    notices,
    organisation,
    people,
    portal,
    registry,
    request_import,
    retention,
    reviews,
    shards,
    sites,
    slips,
    tasks,
    training_sets,
)
from vestige.web import calls as events
from vestige.web import imports as intake
from vestige.web import systems as connectors
from vestige.workflow.casework import steps

_CASE = "requests/<uuid:case_id>"
_REPORT = "requests/reports/<uuid:report_id>"
_EXPORT = "requests/exports/<uuid:export_id>"
_MODEL = "models/<uuid:model_id>"
_VERSION = "models/versions/<uuid:version_id>"
_DEPLOYMENT = "models/deployments/<uuid:deployment_id>"
_PROVIDER = "sign-in/<slug:provider_id>"
_STATUS = "status/<uuid:case_id>/<slug:token>"

_public = [
    path("welcome/<slug:token>/", organisation.welcome, name="welcome"),
    path("erase/", portal.request_erasure, name="public-form"),
    path("erase/<uuid:submission_id>/", portal.enter_code, name="public-code"),
    path("erase/<uuid:submission_id>/again/", portal.resend_code, name="public-resend"),
    path(f"{_STATUS}/", portal.status, name="status"),
    path(f"{_STATUS}/photos/", portal.add_photos, name="status-photos"),
    path(f"{_STATUS}/withdraw/", portal.withdraw, name="status-withdraw"),
    path(f"{_STATUS}/certificate/", portal.certificate, name="status-certificate"),
    path("verify/", certificates.look_up, name="look-up"),
    path("verify/<uuid:case_id>/", certificates.verify, name="verify"),
    path("verify/root.pem", downloads.trust_root, name="trust-root"),
]
_requests = [
    path("", dashboard.overview, name="overview"),
    path("figures/", dashboard.yearly_figures, name="figures"),
    path("requests/", dashboard.case_list, name="case-list"),
    path("requests/export/", dashboard.case_export, name="case-export"),
    path("requests/bulk/", bulk.act_on_many, name="case-bulk"),
    path("requests/new/", cases.new_case, name="case-new"),
    path("requests/import/", request_import.import_requests, name="case-import"),
    path("requests/copy/", people.give_copy, name="person-copy"),
    path("requests/retention/", retention.due, name="retention"),
    path(f"{_CASE}/copy/", people.give_copy, name="case-copy"),
    path(f"{_CASE}/lineage/", people.lineage, name="case-lineage"),
    path(f"{_CASE}/", cases.case_detail, name="case"),
    path(f"{_CASE}/approve/", approval.approve, name="case-approve"),
    path(f"{_CASE}/look-alikes/", lookalikes.compare, name="case-lookalikes"),
    path(f"{_CASE}/same-face/", lookalikes.same_face, name="case-same-face"),
    path(f"{_CASE}/attachments/<uuid:attachment_id>/", cases.open_attachment, name="attachment"),
    path(f"{_CASE}/certificate/", certificates.download_certificate, name="certificate"),
    path(f"{_CASE}/countersign/", certificates.countersign, name="countersign"),
    *(
        path(f"{_CASE}/{step.name}/", cases.take_step, {"step": step}, name=f"case-{step.name}")
        for step in steps.STEPS
        if step.name not in ("approve", "same-face")
    ),
    path("requests/tasks/<uuid:task_id>/", tasks.complete_task, name="task"),
    path("requests/notices/", notices.to_send_by_hand, name="notices-by-hand"),
    path("requests/notices/<uuid:notice_id>/", notices.notice, name="notice"),
    path(f"{_REPORT}/", reviews.report_detail, name="report"),
    path(f"{_REPORT}/json/", reviews.report_json, name="report-json"),
    path(f"{_REPORT}/decide/", reviews.decide, name="report-decide"),
    path(f"{_REPORT}/reword/", reviews.reword, name="report-reword"),
    path(f"{_REPORT}/export/", reviews.grant_export, name="report-export"),
    path(f"{_EXPORT}/", reviews.download_export, name="export"),
    path(f"{_EXPORT}/withdraw/", reviews.withdraw_export, name="export-withdraw"),
    path(f"{_EXPORT}/deleted/", reviews.settle_export, name="export-deleted"),
]
_models = [
    path("models/", registry.model_list, name="models"),
    path("models/register/", registry.register, name="model-register"),
    path("models/register-generator/", registry.register_generator, name="generator-register"),
    path("models/check-manifest/", registry.check_manifest, name="model-check"),
    path("models/photos/", intake.import_photos, name="import-photos"),
    path(
        "models/references/",
        intake.import_photos,
        {"are_references": True},
        name="import-references",
    ),
    path("models/photos/<int:system_id>/", connectors.import_people, name="import-system"),
    path("models/records/", intake.import_records, name="import-records"),
    path("models/leavers/", people.remove_leaver, name="person-remove"),
    path("models/leavers/dates/", retention.report, name="retention-dates"),
    path("models/checkpoints/", checkpoints.register, name="checkpoints-register"),
    path("models/checkpoints/<int:folder_id>/", checkpoints.detail, name="checkpoints"),
    path("models/checkpoints/<int:folder_id>/look/", checkpoints.look, name="checkpoints-look"),
    path("models/checkpoints/<int:folder_id>/place/", checkpoints.place, name="checkpoints-place"),
    path(
        "models/checkpoints/<int:folder_id>/remove/", checkpoints.remove, name="checkpoints-remove"
    ),
    path(f"{_MODEL}/no-checkpoints/", checkpoints.declare_none, name="checkpoints-none"),
    path("models/sets/", training_sets.register, name="set-register"),
    path("models/sets/<int:set_id>/index/", training_sets.index, name="set-index"),
    path("models/sets/<int:set_id>/unread/", training_sets.rule, name="set-unread"),
    path("models/sets/<int:set_id>/remove/", training_sets.remove, name="set-remove"),
    path("models/uploads/", intake.begin_upload, name="upload"),
    path("models/uploads/<uuid:upload_id>/<int:number>/", intake.add_piece, name="upload-piece"),
    path("models/uploads/unused/", intake.unused_uploads, name="uploads"),
    path("models/uploads/<uuid:upload_id>/discard/", intake.discard_upload, name="upload-discard"),
    path("models/jobs/", jobs.job_list, name="jobs"),
    path("models/jobs/<uuid:job_id>/", jobs.job_detail, name="job"),
    path("jobs/<uuid:job_id>/progress/", jobs.progress, name="job-progress"),
    path(f"{_MODEL}/", registry.model_detail, name="model"),
    path(f"{_MODEL}/declare/", registry.declare, name="model-declare"),
    path(f"{_MODEL}/base/", registry.give_base, name="model-base"),
    path(f"{_MODEL}/admit/", registry.admit, name="model-admit"),
    path(f"{_MODEL}/defaults/", model_keys.defaults, name="model-defaults"),
    path(f"{_MODEL}/shards/", shards.review, name="shards"),
    path(f"{_MODEL}/shards/train/", shards.start, name="shards-train"),
    path(f"{_MODEL}/shards/release/", shards.release, name="shards-release"),
    path(f"{_MODEL}/shards/discard/", shards.discard, name="shards-discard"),
    path(f"{_MODEL}/threshold/", model_keys.correct_threshold, name="model-threshold"),
    path(f"{_MODEL}/new-key/", model_keys.renew, name="model-new-key"),
    path(f"{_VERSION}/key/", model_keys.download, name="key-download"),
    path(f"{_VERSION}/key/confirm/", model_keys.confirm, name="key-confirm"),
    path(f"{_VERSION}/key/migrate/", model_keys.migrate, name="key-migrate"),
    path(f"{_MODEL}/release-day/", deployments.release_day, name="model-release-day"),
    path(f"{_VERSION}/manifest/", deployments.manifest, name="version-manifest"),
    path(f"{_VERSION}/dossier/", deployments.dossier, name="version-dossier"),
    path(f"{_VERSION}/build/", deployments.attach_build, name="version-build"),
    path(f"{_DEPLOYMENT}/key/", deployments.issue_key, name="deployment-key"),
    path(f"{_MODEL}/deploy/", deployments.record, name="deployment-new"),
    path(f"{_VERSION}/download/", registry.download, name="version-download"),
    path(f"{_VERSION}/hold/", registry.hold, name="version-hold"),
    path(f"{_VERSION}/end-hold/", registry.end_hold, name="version-end-hold"),
    path(f"{_VERSION}/roll-back/", registry.roll_back, name="version-roll-back"),
    path(f"{_DEPLOYMENT}/slip/", slips.of_version, name="deployment-slip"),
    path("models/folders/<int:system_id>/slip/", slips.of_folder, name="folder-slip"),
    path("models/slips/<int:number>/", slips.decide, name="slip"),
    path(f"{_DEPLOYMENT}/correct/", deployments.correct, name="deployment-correct"),
    path(f"{_DEPLOYMENT}/confirm/", deployments.confirm, name="deployment-confirm"),
    path(f"{_DEPLOYMENT}/retire/", deployments.retire, name="deployment-retire"),
]
_settings = [
    path("settings/", organisation.setup, name="setup"),
    path("settings/organisation/", organisation.organisation, name="organisation"),
    path("settings/retention/", retention.schedule, name="retention-schedule"),
    path("settings/systems/", connectors.system_list, name="systems"),
    path("settings/systems/connect/<slug:way>/", connectors.connect, name="system-connect"),
    path("settings/sites/", sites.add, name="site-add"),
    path("settings/sites/people/<path:name>/", sites.detail, name="site"),
    path("settings/sites/rename/<path:name>/", sites.rename, name="site-rename"),
    path("settings/sites/remove/<path:name>/", sites.remove, name="site-remove"),
    path("settings/sites/place/", sites.place, name="site-place"),
    path("settings/calls/", events.calls, name="calls"),
    path("settings/calls/hosts/<int:host_id>/remove/", events.remove_host, name="host-remove"),
    path("settings/calls/<uuid:delivery_id>/again/", events.send_again, name="delivery-again"),
    path(
        "settings/calls/webhooks/<uuid:webhook_id>/remove/",
        events.remove_webhook,
        name="webhook-remove",
    ),
    path("settings/systems/<int:system_id>/", connectors.instruct, name="system-instruct"),
    path("settings/systems/<int:system_id>/remove/", connectors.remove, name="system-remove"),
    path("settings/notices/", notices.wordings, name="wordings"),
    path("settings/notices/<slug:name>/", notices.edit_wording, name="wording"),
    path("settings/keys/", certificates.keys, name="keys"),
    path("settings/keys/rotate/", certificates.rotate_key, name="key-rotate"),
    path("settings/keys/<slug:fingerprint>/revoke/", certificates.revoke_key, name="key-revoke"),
    path("settings/ledger/", ledger.ledger_page, name="ledger"),
    path("settings/ledger/export/", ledger.export, name="ledger-export"),
]

# Of django-allauth's pages, only those that have a use here.
_accounts = [
    path("sign-in/", account.login, name="account_login"),
    path("sign-in/cancelled/", social.login_cancelled, name="socialaccount_login_cancelled"),
    path("sign-in/closed/", account.account_inactive, name="account_inactive"),
    path(f"{_PROVIDER}/", oidc.login, name="openid_connect_login"),
    path(f"{_PROVIDER}/callback/", oidc.callback, name="openid_connect_callback"),
    path("sign-out/", account.logout, name="account_logout"),
    path("invitation/<int:user_id>/<slug:token>/", accounts.accept_invitation, name="invitation"),
    path("account/", accounts.account, name="account"),
    path("account/password/", account.password_change, name="account_change_password"),
    path("account/password/set/", account.password_set, name="account_set_password"),
    path("account/confirm/", account.reauthenticate, name="account_reauthenticate"),
    path("account/second-factor/", include("allauth.mfa.urls")),
    path("settings/api-keys/", api_keys.key_list, name="api-keys"),
    path("settings/api-keys/own/", api_keys.issue_own, name="api-key-own"),
    path("settings/api-keys/system/", api_keys.issue_for_system, name="api-key-system"),
    path("settings/api-keys/<int:key_id>/revoke/", api_keys.revoke, name="api-key-revoke"),
    path("settings/team/", accounts.team_list, name="team"),
    path("settings/team/invite/", accounts.invite, name="team-invite"),
    path("settings/team/<int:user_id>/", accounts.change, name="team-change"),
    path("settings/team/<int:user_id>/reset/", accounts.reset, name="team-reset"),
]

urlpatterns = [*_public, *_requests, *_models, *_settings, *_accounts]
