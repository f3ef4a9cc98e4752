import base64
import re
import time
from urllib.parse import urlsplit

import oidc_provider_mock
import pytest
from allauth.mfa.models import Authenticator
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.db import connection

from tests.service.browsing import Visitor, chromium
from tests.service.calling import Api
from tests.service.steps import send, user
from vestige.accounts.models import STAFF, Role, User
from vestige.core.errors import ConflictError
from vestige.organisation.models import Organisation
from vestige.workflow.access import team
from vestige.workflow.access.team import issue_credentials

PASSWORD = "a few plain words"


def test_an_invitation_works_once_and_wants_a_decent_password(blank, client_of):
    given = {"name": "New", "username": "new", "email": "new@example.org", "role": "auditor"}
    page = send(client_of("admin"), "/settings/team/invite/", **given).text
    link, invited = re.search(r"/invitation/[^<]+", page)[0], client_of(None)
    assert "already has" in send(client_of("admin"), "/settings/team/invite/", **given).text
    assert "too short" in send(invited, link, password="short").text
    send(invited, link, password=PASSWORD)
    assert invited.get(link).status_code == 403
    assert "Sign out" in send(invited, "/sign-in/", login="new", password=PASSWORD).text

    team.reset_sign_in(actor=user("admin"), user=user("new"))
    assert invited.get("/").status_code == 302


def test_the_last_administrator_stays_and_a_barred_colleague_is_out(blank, client_of):
    with pytest.raises(ConflictError, match="only administrator"):
        team.change(actor=user("admin"), user_id=user("admin").pk, role="viewer", is_active=True)
    dpo = client_of("dpo")
    send(client_of("admin"), f"/settings/team/{user('dpo').pk}/", role="dpo")
    assert dpo.get("/").status_code == 302


@pytest.mark.slow
def test_sign_in_is_throttled_and_keeps_no_address(blank, client_of):
    password, visitor = issue_credentials(username="dpo", role=Role.DPO).password, client_of(None)
    for _ in range(5):
        assert "not correct" in send(visitor, "/sign-in/", login="dpo", password="wrong").text
    assert "Too many" in send(visitor, "/sign-in/", login="dpo", password=password).text
    with connection.cursor() as cursor:
        cursor.execute("SELECT cache_key FROM throttle")
        assert [bool(re.fullmatch(r"\w{64}", key)) for (key,) in cursor.fetchall()][:2] == [
            True
        ] * 2


def serving(installation, **environment):
    return installation.running("serve", "--port", "0", **environment)


def address_of(server):
    return re.search(r"(http\S+)/", server.stdout.readline())[1]


@pytest.mark.thorough
def test_a_required_second_factor_is_set_up_and_then_asked_for(blank):
    password = issue_credentials(username="dpo", role=Role.DPO).password
    Organisation(pk=1, name="Example", requires_second_factor=True).save()
    with serving(blank) as server, chromium() as browser:
        dpo = Visitor(browser, address := address_of(server))
        dpo.sign_in("dpo", password)
        dpo.go("/requests/")
        dpo.sees("asks for a second factor")
        dpo.check("second-factor-password")
        dpo.fill({"Password": password})
        dpo.press("Confirm")
        dpo.check("second-factor-setup")
        secret = dpo.page.get_by_label("Authenticator secret").input_value()
        app = TOTP(base64.b32decode(secret), 6, SHA1(), 30)
        dpo.fill({"Authenticator code": app.generate(time.time()).decode()})
        dpo.press("Activate")
        dpo.check("second-factor-recovery")
        spare = dpo.page.get_by_label("Unused codes").input_value().split()[0]

        again = Visitor(browser, address)
        again.sign_in("dpo", password)
        again.check("second-factor-asked")
        again.fill({"Code": "12345678"})
        again.press("Sign In")
        again.sees("Incorrect code")
        assert "/requests/" not in again.go("/requests/").url.partition("?")[0]
        again.fill({"Code": spare})
        again.press("Sign In")
        assert again.go("/requests/").url.endswith("/requests/")
    assert secret not in str(list(Authenticator.objects.values()))


@pytest.mark.thorough
def test_single_sign_on_admits_only_the_invited_by_their_link_or_a_verified_address(blank):
    User.objects.filter(username="auditor").update(email="auditor@example.org")
    claims = {
        "invited": {"email": "Auditor@example.org", "email_verified": True},
        "unverified": {"email": "auditor@example.org", "email_verified": False},
        "uninvited": {"email": "other@example.org", "email_verified": True},
        "from-entra": {"email": "someone@tenant.example.org"},
    }
    link = urlsplit(team.invitation_link(user("viewer"))).path
    people = [oidc_provider_mock.User(sub=name, claims=own) for name, own in claims.items()]
    with (
        pytest.MonkeyPatch.context() as patch,
        oidc_provider_mock.run_server_in_thread(user_claims=people) as provider,
        serving(
            blank,
            VESTIGE_OIDC_ISSUER=f"http://localhost:{provider.server_port}",
            VESTIGE_OIDC_CLIENT_ID="vestige",
            VESTIGE_OIDC_SECRET="secret",
        ) as server,
        chromium() as browser,
    ):
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        address = address_of(server)
        for name in ("unverified", "uninvited", "invited", "invited"):
            visitor = Visitor(browser, address)
            # The provider's page asks for a stylesheet from elsewhere.
            visitor.page.route(re.compile("^https:"), lambda route: route.abort())
            visitor.go("/")
            visitor.press("Use single sign-on")
            visitor.press(name)
            visitor.sees("Nothing waits for you" if name == "invited" else "Nobody was invited")
        for page in ("password/", "second-factor/", "second-factor/totp/activate/"):
            assert visitor.go(f"/account/{page}").status < 500

        visitor = Visitor(browser, address)
        visitor.page.route(re.compile("^https:"), lambda route: route.abort())
        visitor.go(link)
        visitor.press("Use single sign-on instead")
        visitor.press("from-entra")
        visitor.sees("Nothing waits for you")
        assert visitor.go(link).status == 403
    assert user("viewer").socialaccount_set.get().uid == "from-entra"
    assert (User.objects.count(), user("auditor").last_login is not None) == (len(STAFF), True)


def test_a_removed_colleagues_keys_and_sessions_stay_dead(blank, client_of):
    browser, api, dpo = client_of("dpo"), Api("dpo"), user("dpo")
    for is_active in (False, True):
        team.change(actor=user("admin"), user_id=dpo.pk, role="dpo", is_active=is_active)
    assert (browser.get("/").status_code, api.get("requests/").status_code) == (302, 401)
    assert client_of("dpo").get("/").status_code == 200


def test_an_unaccepted_invitation_is_no_second_administrator(blank):
    admin = user("admin")
    heir = team.invite(actor=admin, name="H", username="h", email="h@example.org", role="admin")
    with pytest.raises(ConflictError, match="accepted their invitation"):
        team.change(actor=admin, user_id=admin.pk, role="viewer", is_active=True)
    heir.set_password("a few plain words")
    heir.save()
    team.change(actor=admin, user_id=admin.pk, role="viewer", is_active=True)


def test_revoking_a_systems_last_key_warns_that_erasures_will_wait(blank, client_of):
    def warns(api):
        return (
            "will wait" in client_of("admin").get(f"/settings/api-keys/{api.key.pk}/revoke/").text
        )

    assert warns(doors := Api("Doors"))
    assert [warns(api) for api in (Api("Doors"), doors, Api("dpo"))] == [False] * 3
