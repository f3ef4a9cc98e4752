"""What a key that is limited to a site may call. Any other operation is refused, new ones too."""

from vestige.accounts.models import ApiKey
from vestige.api.operations import Operation
from vestige.core.errors import NotAllowedError

# These find rows only among the site's people, or among those of the key's own account or name.
KEPT_TO_THE_SITE = {
    *("list_restrictions", "confirm_restriction", "report_dates"),
    *("list_people", "get_person", "look_up_person", "enrol_person", "remove_leaver"),
    *("list_requests", "get_request", "search_requests", "file_request"),
    *("verify_identity", "add_photos", "withdraw_request"),
    *("opendsr_send", "opengdpr_send", "opendsr_status", "opendsr_cancel"),
    *("list_tasks", "get_task", "list_task_records", "confirm_task", "list_jobs", "get_job"),
    *("list_certificates", "get_certificate", "download_certificate"),
    *("list_events", "list_webhooks", "get_webhook", "add_webhook", "remove_webhook"),
    *("rotate_webhook_secret", "test_webhook", "list_deliveries", "send_again"),
    *("list_deployments", "get_deployment"),
    *("get_release", "download_release_manifest", "download_release", "confirm_release"),
}
# These tell of no person.
ALIKE_EVERYWHERE = {"list_sites", "list_models", "get_model", "list_versions", "download_manifest"}


def check_may_call(key: ApiKey, operation: Operation) -> None:
    if key.user.site and operation.id not in KEPT_TO_THE_SITE | ALIKE_EVERYWHERE:
        raise NotAllowedError(f"This concerns every site, and the key reaches {key.reach}.")
